package core

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/tracking"
)

// Package scheduler exports these.
var (
	ErrQueueFull = errors.New("scheduler: queue is full")
	ErrClosed    = errors.New("scheduler: loop is closed")
)

// Post queues r for the poll phase, within the limit. It is safe from any goroutine.
func (l *Loop) Post(r seam.Runner) error {
	resources := l.inbox.resources.Load()
	if resources == nil {
		return l.post(r)
	}
	record := resources.BeginAnywhere(tracking.Post)
	err := l.post(record.Last(r))
	if err != nil {
		record.EndAnywhere()
	}
	return err
}

func (l *Loop) post(r seam.Runner) error {
	j, in := Job{Run: r}, &l.inbox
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

// Reserve promises one result from another goroutine. The loop waits for it even
// when cancelled, and always has room. Call deliver exactly once, from anywhere;
// its function runs in the poll phase with the context values of this call.
func (l *Loop) Reserve() (deliver func(func())) {
	values := l.Values
	l.reserved++
	return func(fn func()) {
		l.deliver(Job{seam.Func(func() { l.reserved--; fn() }), values})
	}
}

// Deliver is Post without the limit, for senders that bound themselves. It is
// safe from any goroutine, and reports false once the loop has ended.
func (l *Loop) Deliver(r seam.Runner) bool { return l.deliver(Job{Run: r}) }

func (l *Loop) deliver(j Job) (queued bool) {
	l.inbox.mu.Lock()
	defer l.inbox.mu.Unlock()
	if !l.inbox.closed {
		l.enqueueLocked(j)
	}
	return !l.inbox.closed
}

func (l *Loop) enqueueLocked(j Job) {
	l.inbox.jobs.Push(j)
	l.inbox.waiting.Add(1)
	l.rouseLocked()
}

// Rouse makes a sleeping loop turn once. It is safe from any goroutine.
func (l *Loop) Rouse() {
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
	jobs     list.Ring[Job]
	limit    int
	refusing bool // Post fails, deliveries still arrive
	closed   bool

	waiting  atomic.Int64 // the length of jobs, which spares the loop the lock
	sleeping atomic.Bool  // cleared by the first poster, which merges wake-ups

	resources atomic.Pointer[tracking.Tracker] // the loop's, for other goroutines

	detached list.Ring[Job] // the loop's own
}

// postedPerTurn keeps thousands of goroutines that each have a little to send from
// making turns so long that requests would wait.
const postedPerTurn = 1024

func (in *inbox) detach() *list.Ring[Job] {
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

// RefuseIfIdle refuses all further posts and deliveries, and reports true, unless one is waiting.
// That is atomic, so that none that was accepted is left behind at exit.
func (l *Loop) RefuseIfIdle() bool {
	in := &l.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.jobs.Len() == 0 {
		in.refusing, in.closed = true, true
	}
	return in.closed
}
