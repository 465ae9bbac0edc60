package cluster

// In worker mode no loop is ever replaced, so the first runs the singletons. In process mode each
// worker waits for a lock in the shared memory, which the primary frees when it reaps the holder.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/scheduler"
)

const (
	// The pause after a failure doubles between these bounds. A run that outlasts the longest resets it.
	shortestRetryPause = 100 * time.Millisecond
	longestRetryPause  = 30 * time.Second
	// slowHandover is how long a cancelled singleton may go on before that is logged.
	slowHandover = 2 * time.Second
)

type singleton struct {
	name string
	job  func(*scheduler.Task, *Worker) error
	lock *shm.Lock // nil but in a worker process
}

// Singleton adds a job that runs in exactly one worker, as a task, from when that worker serves.
// Call it before Start, in every process. The name identifies the job to other releases of the program.
//
// The job is cancelled, with [ErrDraining], when its worker begins to drain. At a reload another worker starts it once
// it has returned or, if it ignores that, once its process has ended. So it never runs twice at once, and what one run has
// published precedes what the next one does. Another worker also takes over if this one dies, or is killed for hanging.
//
// If the job fails or panics, that is logged, and it runs again after a pause that doubles from 100 ms to 30 s.
// If it returns nil it is done, until its worker is replaced. Each instance of a service runs its own.
func (c *Cluster) Singleton(name string, job func(*scheduler.Task, *Worker) error) {
	c.mustNotHaveStarted("a singleton was added")
	c.singletons = append(c.singletons, &singleton{name: name, job: job})
}

// prepareSingletons reports what is wrong with them, and opens their locks.
func (c *Cluster) prepareSingletons() (err error) {
	for i, s := range c.singletons {
		repeated := slices.ContainsFunc(c.singletons[:i], func(other *singleton) bool { return other.name == s.name })
		switch {
		case repeated || strings.TrimSpace(s.name) == "":
			err = errors.New("it needs a name of its own")
		case s.job == nil:
			err = errors.New("its job is nil")
		case c.role == WorkerProcess && shm.Current() == nil:
			err = errors.New("the primary offers no shared memory: if it is of an older release, restart the service")
		case c.role == WorkerProcess:
			s.lock, err = shm.Current().OpenLock(s.name)
		}
		if err != nil {
			return fmt.Errorf("the singleton %q: %w", s.name, err)
		}
	}
	return nil
}

func (c *Cluster) startSingletons() {
	if c.role == Primary {
		return
	}
	w := c.workers[0]
	for _, s := range c.singletons {
		go func() {
			if s.lock == nil || s.lock.Acquire(w.draining, func() bool { return !w.stalled() }) == nil {
				w.post(func() { s.run(w, 0) })
			}
		}()
	}
}

// run starts the job after pause, and again whenever it fails.
func (s *singleton) run(w *Worker, pause time.Duration) {
	if w.draining.Err() != nil {
		s.handOver(w)
		return
	}
	log, begins := w.loop.Logger().With("singleton", s.name, "worker", w.id), w.core.Clock()+pause
	done := w.startJob(w.draining, func(t *scheduler.Task) error {
		if err := t.Sleep(pause); err != nil {
			return err
		}
		return s.job(t, w)
	})
	unwatch := context.AfterFunc(w.draining, func() {
		w.post(func() {
			warning := w.loop.SetTimeout(slowHandover, func() {
				log.Warn("a singleton was cancelled and has not returned: no other worker can start it yet")
			})
			done.OnSettled(func(struct{}, error) { warning.Stop() })
		})
	})
	done.OnSettled(func(_ struct{}, err error) {
		unwatch()
		switch {
		case w.draining.Err() != nil:
			if err != nil && !isCancellation(err) {
				log.Error("a singleton failed", "error", err)
			}
			s.handOver(w)
		case err == nil:
			context.AfterFunc(w.draining, func() { s.handOver(w) })
		default:
			if w.core.Clock()-begins > longestRetryPause {
				pause = 0
			}
			pause = min(max(2*pause, shortestRetryPause), longestRetryPause)
			log.Error("a singleton failed", "error", err, "retry_in", pause)
			s.run(w, pause)
		}
	})
}

// handOver lets another process run the job. It is safe from any goroutine.
func (s *singleton) handOver(w *Worker) {
	if s.lock == nil || w.stopping.Load() { // at a stop, a worker that has yet to hear of it would start the job
		return
	}
	w.cluster.afterPublished(s.lock.Release)
}

// afterPublished calls then, on any goroutine, once all that this worker process has published so far has its place
// in its topic. The primary reads a worker's messages in order, so its answer to one for no channel shows that.
func (c *Cluster) afterPublished(then func()) {
	process.Self.Outboxes.Flush(func() {
		c.uplink(bus.Message{Channel: "barrier", To: bus.Primary}, func(bus.Reply) { then() })
	})
}
