package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/loop/stall"
)

// ErrDeadlock means that a worker's loop waited on a lock for [Supervision.HangTimeout], which stopped
// the cluster. That loop's goroutine and sockets cannot be freed, so the program should exit.
var ErrDeadlock = errors.New("deadlock")

// deadlockDrain is what the other workers get for their connections. The ports are closed meanwhile,
// and their handlers may be waiting for the worker that is lost.
const deadlockDrain = 5 * time.Second

// lockState is what the cluster knows of a worker's deadlock. It is safe from any goroutine.
type lockState struct {
	inOnStop     atomic.Bool
	deadlocked   context.Context // ends with that error
	noteDeadlock context.CancelCauseFunc
}

func newLockState() *lockState {
	s := new(lockState)
	s.deadlocked, s.noteDeadlock = context.WithCancelCause(context.Background())
	return s
}

func (w *Worker) locks() *lockState { return w.cluster.lockStates[w] }

// watchForDeadlock precedes the loop's run. stop begins the cluster's stop.
func (w *Worker) watchForDeadlock(stop func(error)) {
	c := w.cluster
	timeout := c.cfg.Supervision.HangTimeout
	if c.role == WorkerProcess {
		timeout -= timeout / 3 // the report must be out before the primary kills the process
	}
	w.sockets.OnDeadlock(timeout, func(found *stall.Deadlock) {
		// Hooks may well take turns at slow work, as in a sync.Once that loads a model.
		if !c.running.Load() || w.locks().inOnStop.Load() || w.locks().deadlocked.Err() != nil {
			return
		}
		attrs := append([]slog.Attr{slog.Int("worker", w.id)}, found.Attrs()...)
		w.loop.Logger().LogAttrs(context.Background(), slog.LevelError, "a loop is deadlocked", attrs...)
		if c.role == WorkerProcess {
			return
		}
		err := fmt.Errorf("worker %d: %w: %v", w.id, ErrDeadlock, found) //nolint:errorlint // its type is internal
		w.locks().noteDeadlock(err)
		c.noteDeadlock(err)
		stop(err)
	})
}

// hurryAfterDeadlock cuts a stop short once a worker has deadlocked. giveUp ends the wait for the workers.
func (c *Cluster) hurryAfterDeadlock(stopped context.Context, giveUp func()) {
	select {
	case <-c.deadlocked.Done():
	case <-stopped.Done():
		return
	}
	for _, w := range c.workers {
		w.post(func() { w.loop.SetTimeout(deadlockDrain, w.abortAll) })
	}
	sleep(stopped, deadlockDrain+shortestStopGrace)
	giveUp()
}

// sleep returns after d, or when ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	<-ctx.Done()
}
