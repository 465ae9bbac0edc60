package cluster

import "github.com/rota/rota/internal/seam"

// A worker's map holds a *T under each *Local[T], which no one map type can say.
type (
	localKey   interface{ local() }
	localValue interface{ value() }
)

// Local is state that each worker has its own copy of, so it needs no lock.
type Local[T any] struct{ create func(*Worker) T }

type boxed[T any] struct{ state T }

func (*Local[T]) local() {}
func (*boxed[T]) value() {}

// NewLocal returns state that create makes for each worker on first use.
// With a nil create, it starts as T's zero value.
func NewLocal[T any](create func(*Worker) T) *Local[T] { return &Local[T]{create} }

// Get returns w's copy. Call it, and use the result, only on w's loop.
func (l *Local[T]) Get(w *Worker) *T {
	seam.Open(w.loop.Loop).MustBeOnLoop()
	box, ok := w.locals[l].(*boxed[T])
	if !ok {
		if box = new(boxed[T]); l.create != nil {
			box.state = l.create(w)
		}
		w.locals[l] = box
	}
	return &box.state
}
