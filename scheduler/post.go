package scheduler

import (
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/tracking"
)

var (
	// ErrQueueFull means that a bounded queue had no room, so nothing was queued.
	ErrQueueFull = core.ErrQueueFull
	// ErrClosed means that the loop has ended or was cancelled.
	ErrClosed = core.ErrClosed
)

// Post queues fn for the poll phase. It is safe from any goroutine and never
// blocks. If it returns nil, fn runs exactly once, after whatever that goroutine
// posted before; otherwise the error is [ErrQueueFull] or [ErrClosed].
func (l *Loop) Post(fn func()) error { return l.core.Post(callback(fn)) }

// Hold keeps the loop running, for functions that are yet to be posted, until
// release is called. Both are loop-only; further calls of release do nothing.
func (l *Loop) Hold() (release func()) {
	h := &handle{loop: l, kind: tracking.Hold}
	h.hold(true)
	return func() { h.hold(false) }
}

func (h *handle) hold(active bool) {
	if !h.loop.core.OnLoop() {
		h.loop.core.Forward(func() { h.hold(active) })
		return
	}
	h.setActive(active)
}
