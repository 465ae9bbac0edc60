package cluster

import (
	"errors"
)

var errLocalOffLoop = errors.New("cluster: a worker's Local was used from another goroutine: get it in the handler, or use Loop.Post")

// Local is state that each worker has its own copy of, so it needs no lock.
type Local[T any] struct{ create func(*Worker) T }

// NewLocal returns state that create makes for each worker on first use.
// With a nil create, it starts as T's zero value.
func NewLocal[T any](create func(*Worker) T) *Local[T] { return &Local[T]{create} }

// Get returns w's copy. Call it, and use the result, only on w's loop. A call from another goroutine is logged.
func (l *Local[T]) Get(w *Worker) *T {
	if phases := w.core; !phases.OnLoop() {
		_ = phases.LogMistake(errLocalOffLoop)
	}
	state, ok := w.locals.Load(l)
	if !ok {
		fresh := new(T)
		if l.create != nil {
			*fresh = l.create(w)
		}
		state, _ = w.locals.LoadOrStore(l, fresh)
	}
	return state.(*T)
}
