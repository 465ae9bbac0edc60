// Package procs keeps a processor for every loop while CPU pools compute.
//
// Go preempts a computing goroutine only every 10 ms, so a loop that has to share
// a processor with a few of them waits for all. With one of its own it is a
// thread that mostly sleeps, which the kernel runs as soon as it wakes.
package procs

import (
	"runtime"
	"sync"
)

var state struct {
	sync.Mutex
	cores            int // GOMAXPROCS before it was raised, or 0
	loops, computers int
}

// Cores returns GOMAXPROCS as the program or the runtime chose it.
func Cores() int {
	state.Lock()
	defer state.Unlock()
	if state.cores > 0 {
		return state.cores
	}
	return runtime.GOMAXPROCS(0)
}

// AddLoops changes the count of running loops.
func AddLoops(delta int) { add(&state.loops, delta) }

// AddComputers makes room for n goroutines that only compute.
func AddComputers(n int) { add(&state.computers, n) }

func add(count *int, delta int) {
	state.Lock()
	defer state.Unlock()
	*count += delta
	if wanted := state.loops + state.computers; state.computers > 0 && wanted > runtime.GOMAXPROCS(0) {
		if before := runtime.GOMAXPROCS(wanted); state.cores == 0 {
			state.cores = before
		}
	}
}
