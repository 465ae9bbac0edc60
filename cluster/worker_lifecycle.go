package cluster

// A worker's life is a chain of callbacks and not one task. A task would be
// cancelled with an abandoned loop, and run the remaining steps out of order.

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

var (
	// ErrDraining is the cause of whatever ends because its worker is stopping.
	ErrDraining = errors.New("the server is shutting down")
	// ErrDrainTimeout means that a stop had to cut something off.
	ErrDrainTimeout = errors.New("the drain timeout passed")
)

// run is the worker's goroutine. started gets OnStart's result; died is called if the loop dies or deadlocks.
func (w *Worker) run(loopCtx, startCtx context.Context, started chan<- error, died func(error)) {
	returned := false
	defer func() {
		if !returned {
			err := fmt.Errorf("worker %d: a callback called runtime.Goexit outside a task", w.id)
			w.err = errors.Join(w.err, err)
			w.loop.Logger().Error("a worker's loop died", "error", err, "stack", string(debug.Stack()))
			died(err)
		}
		close(w.ended)
	}()
	w.sockets.SetWorker(w.id)
	w.watchForDeadlock(died)
	w.loop.Hold()
	w.runHook(startCtx, "OnStart", w.cluster.cfg.OnStart, func(err error) {
		started <- err
		if err != nil {
			w.abandon(ErrDraining)
			return
		}
		w.logIOUring()
		w.dispatcher.Start()
		w.when(func() bool { return w.drainRequested }, w.drain)
	})
	_ = w.loop.Run(loopCtx) // it always ends by being cancelled
	returned = true
}

// logIOUring speaks for all workers, on the one system that could have it.
func (w *Worker) logIOUring() {
	switch ring := w.sockets.IOUring(); {
	case w.id != 0 || runtime.GOOS != "linux":
	case ring.InUse:
		w.loop.Logger().Info("io_uring is in use")
	default:
		w.loop.Logger().Info("io_uring is not in use", "reason", ring.Reason)
	}
}

func (w *Worker) runHook(ctx context.Context, name string, hook func(*scheduler.Task, *Worker) error, next func(error)) {
	if hook == nil {
		w.pend(func() { next(nil) })
		return
	}
	scheduler.Go(ctx, w.loop.Loop, func(t *scheduler.Task) (struct{}, error) {
		return struct{}{}, hook(t, w)
	}).OnSettled(func(_ struct{}, err error) {
		if err != nil {
			err = fmt.Errorf("worker %d: %s: %w", w.id, name, err)
		}
		next(err)
	})
}

// step is the next part of a worker's life, and what it waits for.
type step struct {
	ready func() bool
	run   func()
}

// when queues run once ready holds. Whatever may make it hold calls advance.
func (w *Worker) when(ready func() bool, run func()) {
	w.next = &step{ready, run}
	w.advance()
}

func (w *Worker) advance() {
	if next := w.next; next != nil && next.ready() {
		w.next = nil
		w.pend(next.run)
	}
}

func (w *Worker) pend(fn func()) { w.core.Pend(seam.Func(fn)) }

// requestStop is safe from any goroutine, and may follow requestRetire.
func (w *Worker) requestStop() {
	w.stopping.Store(true)
	w.requestDrain(func() {
		if w.drainBegun {
			w.notifyAll()
		}
	})
}

// requestRetire begins a drain while other workers serve on. It is safe from any goroutine.
func (w *Worker) requestRetire(movable []bool) { w.requestDrain(func() { w.retire(movable) }) }

func (w *Worker) requestDrain(prepare func()) {
	w.startDraining(ErrDraining)
	w.post(func() {
		prepare()
		w.drainRequested = true
		w.advance()
	})
}

func (w *Worker) drain() {
	c := w.cluster
	for _, ln := range c.listeners {
		w.loop.SetTimeout(ln.drainTimeout(), func() {
			w.abort(func(conn *reactor.Conn) bool { return w.sockets.Listener(conn) == ln.index })
			w.abortUDP(ln)
		})
	}
	w.loop.SetTimeout(c.longestDrain(), w.abortAll)
	w.admitSome(balance.InboxSize)
	if w.primary != nil {
		w.primary.admitWaiting()
	}
	w.drainUDP()
	w.drainBegun, w.drainBegunAt, w.staying = true, w.core.Clock(), map[*reactor.Conn]bool{}
	for _, conn := range w.sockets.Conns() {
		w.drainConn(conn)
	}
	w.when(w.isEmpty, w.finish)
}

// letStay keeps quiet from closing c until its listener's own drain timeout is nearly over.
// The stays end one after another, so that the clients do not all return at once.
func (w *Worker) letStay(c *reactor.Conn) {
	const turns = 1000
	i := w.sockets.Listener(c)
	if i < 0 || w.cluster.listeners[i].ownDrainTimeout.Load() == 0 {
		return
	}
	ln := w.cluster.listeners[i]
	stay := ln.drainTimeout() - 2*ln.grace()
	stay -= stay / 10 / turns * time.Duration(len(w.staying)%turns)
	w.staying[c] = true
	w.loop.SetTimeout(stay-(w.core.Clock()-w.drainBegunAt), func() {
		delete(w.staying, c)
		if h, ok := c.Handler().(drain.Lingering); ok && !w.sockets.Closing(c) {
			h.OnStayOver()
		}
	}).Unref()
}

func (w *Worker) isEmpty() bool { return w.connections == 0 && w.udpDrained() }

func (w *Worker) finish() {
	if !w.isEmpty() { // a primary has assigned one more
		w.when(w.isEmpty, w.finish)
		return
	}
	w.dispatcher.Close()
	w.when(w.dispatcher.Idle, func() { w.endJobs(w.runOnStop) })
}

func (w *Worker) runOnStop() {
	w.locks().inOnStop.Store(true)
	w.runHook(context.Background(), "OnStop", w.cluster.cfg.OnStop, func(err error) {
		w.err = errors.Join(w.err, err)
		w.closeDialled()
	})
}

func (w *Worker) abortAll() {
	w.abort(func(*reactor.Conn) bool { return true })
	for _, ln := range w.cluster.listeners {
		w.abortUDP(ln)
	}
}

func (w *Worker) abort(overdue func(*reactor.Conn) bool) {
	aborted := 0
	for _, c := range w.sockets.Conns() {
		if overdue(c) && !w.sockets.Closed(c) {
			c.Abort(ErrDrainTimeout)
			aborted++
		}
	}
	if aborted > 0 {
		w.err = errors.Join(w.err, fmt.Errorf("worker %d: %w: %d connections were aborted", w.id, ErrDrainTimeout, aborted))
	}
}

// closeDialled waits only for the connections that are open now: a client that
// redials when it is closed would keep the loop from ever being empty.
func (w *Worker) closeDialled() {
	const lookEvery = 10 * time.Millisecond
	conns := w.sockets
	dismissed := map[*reactor.Conn]bool{}
	for _, c := range conns.Conns() {
		dismissed[c] = true
		conns.Dismiss(c)
	}
	conns.OnEmpty(w.advance)
	w.loop.SetInterval(lookEvery, w.advance)
	w.when(func() bool {
		return !slices.ContainsFunc(conns.Conns(), func(c *reactor.Conn) bool { return dismissed[c] })
	}, func() { w.abandon(ErrDraining) })
}
