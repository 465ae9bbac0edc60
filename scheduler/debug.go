package scheduler

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/rota/rota/internal/goroutine"
)

const debugVariable = "ROTA_DEBUG"

func debugWanted() (bool, error) {
	switch text := os.Getenv(debugVariable); strings.ToLower(strings.TrimSpace(text)) {
	case "", "off", "0", "false", "no":
		return false, nil
	case "on", "1", "true", "yes":
		return true, nil
	default:
		return false, fmt.Errorf("%s is %q: write on or off", debugVariable, text)
	}
}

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
