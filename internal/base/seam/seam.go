// Package seam lets Rota's packages reach each other's internals while keeping
// them out of the public API.
//
// A public type embeds a [Hidden]. Its only method is unexported, so the sole way
// in is [Open], which code outside this module cannot import.
package seam

import (
	"context"
	"time"
)

// Hidden holds the internals T of the public type that embeds it.
type Hidden[T any] struct{ inner T }

func (h *Hidden[T]) open() *T { return &h.inner }

// Open returns the internals of a public value.
func Open[T any](owner interface{ open() *T }) *T { return owner.open() }

// Runner is a callback that can be queued without allocating a closure.
type Runner interface{ Run() }

// Func is a function as a [Runner].
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// TaskBody is what a task runs.
type TaskBody interface {
	// Run is called inside the task, and may await.
	Run()
	// Ended is called once on the loop afterwards. crash is nil unless Run
	// panicked or called runtime.Goexit.
	Ended(crash error)
}

// WaitOnly is a context that ends a wait for a permit, but does not stand in the way of one that is free.
type WaitOnly struct{ context.Context }

// Forever is the timeout of a poll that only an event can end.
const Forever time.Duration = -1

// Poller is the I/O half of a loop's poll phase.
type Poller interface {
	// Prepare finishes work that must precede sleeping, such as sending output.
	Prepare()
	// Wait gathers events for at most timeout. It runs no callbacks.
	Wait(timeout time.Duration)
	// Dispatch runs the callbacks of the events that Wait gathered.
	Dispatch()
	// Wake ends the current or next Wait. It is safe from any goroutine.
	Wake()
	// Abort closes every handle, because the loop was cancelled.
	Abort(cause error)
	// Close releases the poller once the loop has ended.
	Close()
}
