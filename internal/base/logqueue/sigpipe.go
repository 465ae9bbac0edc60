package logqueue

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

var brokenPipes = make(chan os.Signal, 1) // never read

// CatchBrokenPipe makes a write to a broken standard output or error fail, where Go would end the process.
// The signal is caught and not ignored, since child processes would inherit that.
func CatchBrokenPipe() {
	if !signal.Ignored(syscall.SIGPIPE) && !inBubble() {
		signal.Notify(brokenPipes, syscall.SIGPIPE)
	}
}

// inBubble reports whether the caller is under testing/synctest, where package signal must not start its
// goroutines. Only there does the clock have no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore that reading
}
