package scheduler

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/tracking"
)

var (
	// ErrQueueFull means that a bounded queue had no room, so nothing was queued.
	ErrQueueFull = errors.New("scheduler: queue is full")
	// ErrClosed means that the loop has ended or was cancelled.
	ErrClosed = errors.New("scheduler: loop is closed")
)

// Post queues fn for the poll phase. It is safe from any goroutine and never
// blocks. If it returns nil, fn runs exactly once, after whatever that goroutine
// posted before; otherwise the error is [ErrQueueFull] or [ErrClosed].
func (l *Loop) Post(fn func()) error {
	if resources := l.inbox.resources.Load(); resources != nil {
		return l.postTracked(resources, callback(fn))
	}
	return l.post(callback(fn))
}

func (l *Loop) post(r seam.Runner) error {
	j, in := job{run: r}, &l.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.refusing:
		return ErrClosed
	case in.jobs.Len() >= in.limit:
		return ErrQueueFull
	}
	l.enqueueLocked(j)
	return nil
}

// Hold keeps the loop running, for functions that are yet to be posted, until
// release is called. Both are loop-only; further calls of release do nothing.
func (l *Loop) Hold() (release func()) {
	h := &handle{loop: l, kind: tracking.Hold}
	h.hold(true)
	return func() { h.hold(false) }
}

func (h *handle) hold(active bool) {
	if !h.loop.onLoop() {
		h.loop.forward(func() { h.hold(active) })
		return
	}
	h.setActive(active)
}

// reserve promises one result from another goroutine; see plumbing.Reserve.
func (l *Loop) reserve() (deliver func(func())) {
	values := l.values
	l.reserved++
	return func(fn func()) {
		l.deliver(job{seam.Func(func() { l.reserved--; fn() }), values})
	}
}

// deliver is Post without the limit, for senders whose number is bounded elsewhere.
func (l *Loop) deliver(j job) (queued bool) {
	l.inbox.mu.Lock()
	defer l.inbox.mu.Unlock()
	if !l.inbox.closed {
		l.enqueueLocked(j)
	}
	return !l.inbox.closed
}

func (l *Loop) enqueueLocked(j job) {
	l.inbox.jobs.Push(j)
	l.inbox.waiting.Add(1)
	l.rouseLocked()
}

func (l *Loop) rouse() {
	l.inbox.mu.Lock()
	defer l.inbox.mu.Unlock()
	if !l.inbox.closed {
		l.rouseLocked()
	}
}

// rouseLocked wakes the poller under the lock, so that it cannot have been
// closed and its descriptor reused.
func (l *Loop) rouseLocked() {
	if l.inbox.sleeping.CompareAndSwap(true, false) {
		l.poller.Wake()
	}
}

// inbox is the only part of a loop that other goroutines write to.
type inbox struct {
	mu       sync.Mutex
	jobs     list.Ring[job]
	limit    int
	refusing bool // Post fails, deliveries still arrive
	closed   bool

	waiting  atomic.Int64 // the length of jobs, which spares the loop the lock
	sleeping atomic.Bool  // cleared by the first poster, which merges wake-ups

	resources atomic.Pointer[tracking.Tracker] // the loop's, for other goroutines

	detached list.Ring[job] // the loop's own
}

// postedPerTurn keeps thousands of goroutines that each have a little to send from
// making turns so long that the loop would shed requests.
const postedPerTurn = 1024

func (in *inbox) detach() *list.Ring[job] {
	if in.waiting.Load() > 0 {
		in.mu.Lock()
		for range min(in.jobs.Len(), postedPerTurn) {
			in.detached.Push(in.jobs.Pop())
		}
		in.waiting.Store(int64(in.jobs.Len()))
		in.mu.Unlock()
	}
	return &in.detached
}

func (in *inbox) refuse() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusing = true
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusing, in.closed = true, true
}

// closeIfEmpty is atomic, so that no accepted post is left behind at exit.
func (in *inbox) closeIfEmpty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.jobs.Len() == 0 {
		in.refusing, in.closed = true, true
	}
	return in.closed
}
