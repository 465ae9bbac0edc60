package cluster

import (
	"context"

	"github.com/rota/rota/internal/accept"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
)

// Worker is one loop of a cluster. Its methods are safe from any goroutine.
type Worker struct {
	id            int
	loop          *reactor.Loop
	inbox         inbox
	draining      context.Context
	startDraining context.CancelCauseFunc
	abandon       context.CancelCauseFunc // cancels the loop
	ended         chan struct{}
	err           error // readable once ended is closed

	// The rest is the loop's own.
	entrances   []func(driver.Socket) // by listener
	connections int                   // accepted ones, with their handlers
	next        *step
	told        bool // to stop
	locals      map[localKey]localValue
}

func newWorker(c *Cluster, id int, loop *reactor.Loop) *Worker {
	w := &Worker{id: id, loop: loop, ended: make(chan struct{}), locals: map[localKey]localValue{}}
	w.draining, w.startDraining = context.WithCancelCause(context.Background())
	for _, ln := range c.listeners {
		w.entrances = append(w.entrances, seam.Open(loop).Entrance(
			func(conn *reactor.Conn) reactor.Handler { return ln.open(w, conn) },
			func() {
				ln.count(-1)
				if w.connections--; w.connections == 0 && w.told {
					w.advance()
				}
			}))
	}
	return w
}

// ID returns the worker's number, from 0.
func (w *Worker) ID() int { return w.id }

// Loop returns the worker's loop.
func (w *Worker) Loop() *reactor.Loop { return w.loop }

// Draining returns a context that ends, with [ErrDraining] as its cause, when the worker begins to stop.
func (w *Worker) Draining() context.Context { return w.draining }

func (w *Worker) gone() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

// stalled includes a loop that has died, which looks idle.
func (w *Worker) stalled() bool { return w.gone() || seam.Open(w.loop.Loop).Busy() > stallThreshold }

func (w *Worker) hasRoom() bool   { return !w.gone() && w.inbox.len() < inboxSize }
func (w *Worker) available() bool { return w.hasRoom() && !w.stalled() }

// receive is called on the dealer's loop.
func (w *Worker) receive(a arrival) {
	if w.inbox.put(a) {
		w.post(w.admitBatch)
	}
}

func (w *Worker) post(fn func()) { seam.Open(w.loop.Loop).Deliver(seam.Func(fn)) }

func (w *Worker) admitBatch() {
	if more := w.admitSome(accept.Batch); more {
		w.post(w.admitBatch)
	}
}

func (w *Worker) admitSome(limit int) (more bool) {
	for range limit {
		a, ok := w.inbox.take()
		if !ok {
			return false
		}
		w.admit(a)
	}
	return true
}

func (w *Worker) admit(a arrival) {
	w.connections++
	w.entrances[a.listener.index](a.socket)
}
