package scheduler

import (
	"sync"

	"github.com/rota/rota/internal/goroutine"
)

const debugVariable = "ROTA_DEBUG"

// insiders are the goroutines that may touch a running loop: its own, and those of its tasks.
type insiders struct {
	mu      sync.Mutex
	numbers map[string]bool
}

func (in *insiders) admit() (dismiss func()) {
	number := goroutine.Number()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.numbers[number] = true
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.numbers, number)
	}
}

func (in *insiders) mustIncludeCaller() {
	number := goroutine.Number()
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.numbers) > 0 && !in.numbers[number] { // anyone may set a loop up before it runs
		panic("scheduler: something loop-only was used from another goroutine or loop: go through Loop.Post, or return the result from Offload")
	}
}

// mustBeOnLoop checks only in debug mode.
func (l *Loop) mustBeOnLoop() {
	if l.insiders != nil {
		l.insiders.mustIncludeCaller()
	}
}
