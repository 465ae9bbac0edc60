package coro

// Go ends the process if a goroutine that is locked to its thread switches coroutines. A switch
// may be made by any goroutine, though, so a locked one has another make it, and waits.

import (
	"bytes"
	"runtime"
)

// unlocked calls fn, which switches coroutines, on a goroutine that is not locked to its thread.
func unlocked(fn func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		fn()
	}()
	<-done
}

// lockedByTrace reports whether the caller is locked to its thread. It costs microseconds.
func lockedByTrace() bool {
	var trace [128]byte
	header, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("\n"))
	return bytes.Contains(header, []byte("locked to thread"))
}
