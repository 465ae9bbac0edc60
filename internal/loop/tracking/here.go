package tracking

// A call such as TryAcquire names no loop, and Go has no storage for each goroutine. So the goroutines
// of tracked loops and of their tasks are kept by their ids.

import (
	"sync"
	"sync/atomic"

	"github.com/petermattis/goid"
)

var bound struct {
	count    atomic.Int64
	mu       sync.RWMutex
	trackers map[int64]*Tracker
}

// Here returns the tracker of the loop whose callback or task is the caller, or nil. It is safe from any
// goroutine, and costs one atomic load unless some loop is tracked.
func Here() *Tracker {
	if bound.count.Load() == 0 {
		return nil
	}
	return lookUp()
}

func lookUp() *Tracker {
	number := goid.Get()
	bound.mu.RLock()
	defer bound.mu.RUnlock()
	return bound.trackers[number]
}

// Bind has [Here] return t on the calling goroutine, until unbind is called.
func (t *Tracker) Bind() (unbind func()) {
	number := goid.Get()
	rebind(func() { bound.trackers[number] = t })
	return func() { rebind(func() { delete(bound.trackers, number) }) }
}

// BindUntilClosed is Bind for as long as the loop lasts.
func (t *Tracker) BindUntilClosed() { t.unbind = append(t.unbind, t.Bind()) }

func rebind(change func()) {
	bound.mu.Lock()
	defer bound.mu.Unlock()
	if bound.trackers == nil {
		bound.trackers = map[int64]*Tracker{}
	}
	change()
	bound.count.Store(int64(len(bound.trackers)))
}
