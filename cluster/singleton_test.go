package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

func serveSingleton(r *rig.Rig, cfg Config, job func(*scheduler.Task, *Worker) error) *fixture {
	f := newFixture(r, cfg)
	f.Listen(anyPort, identify)
	f.Singleton("feed", job)
	r.Must(f.begin())
	return f
}

func TestSingletonRunsInOneWorkerBetweenTheHooks(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var tr trace
		hook := func(name string) func(*scheduler.Task, *Worker) error {
			return func(_ *scheduler.Task, w *Worker) error {
				tr.note(w, name)
				return nil
			}
		}
		begun := make(chan struct{})
		f := serveSingleton(r, Config{Workers: 2, OnStart: hook("start"), OnStop: hook("stop")}, func(t *scheduler.Task, w *Worker) error {
			close(begun)
			err := t.Sleep(time.Hour)
			tr.note(w, fmt.Sprint("job ", errors.Is(err, ErrDraining)))
			return err
		})
		rig.Receive(r, begun)
		r.Must(f.shutDown())
		expectEqual(r, tr.of(0), "start", "job true", "stop")
		expectEqual(r, tr.of(1), "start", "stop")
		if strings.Contains(r.Logged(), "singleton") {
			r.Errorf("the cancellation was logged: %s", r.Logged())
		}
	})
}

func TestSingletonRunsAgainAfterAFailureButNotAfterSuccess(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		var runs atomic.Int64
		starts := make(chan time.Time, 20)
		f := serveSingleton(r, Config{Workers: 2}, func(t *scheduler.Task, _ *Worker) error {
			starts <- time.Now()
			switch runs.Add(1) {
			case 1:
				panic("bang")
			case 12:
				return errors.Join(t.Sleep(time.Minute), errBoom)
			case 13:
				return nil
			default:
				return errBoom
			}
		})
		time.Sleep(time.Hour) // on the simulator's clock
		r.Must(f.shutDown())
		var gaps []string
		for last := <-starts; len(starts) > 0; {
			next := <-starts
			gaps, last = append(gaps, next.Sub(last).Round(100*time.Millisecond).String()), next
		}
		expectEqual(r, gaps, "100ms", "200ms", "400ms", "800ms", "1.6s", "3.2s", "6.4s", "12.8s", "25.6s", "30s", "30s", "1m0.1s")
		r.AwaitLog("bang")
		r.AwaitLog("singleton=feed worker=0 error=boom retry_in=200ms")
	})
}

func TestSingletonThatIgnoresItsCancellationIsLogged(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		begun := make(chan struct{})
		f := serveSingleton(r, Config{Workers: 1}, func(t *scheduler.Task, _ *Worker) error {
			close(begun)
			return t.With(context.WithoutCancel(t.Context()), func() error { return t.Sleep(2 * slowHandover) })
		})
		rig.Receive(r, begun)
		r.Must(f.shutDown())
		r.AwaitLog("has not returned")
	})
}

func TestBadSingletonFailsTheStart(t *testing.T) {
	job := func(*scheduler.Task, *Worker) error { return nil }
	for want, second := range map[string]singleton{
		`the singleton "feed": it needs a name of its own`: {name: "feed", job: job},
		`the singleton " ": it needs a name of its own`:    {name: " ", job: job},
		`the singleton "sweep": its job is nil`:            {name: "sweep"},
	} {
		c := New(Config{Mode: WorkerMode})
		c.Singleton("feed", job)
		c.Singleton(second.name, second.job)
		if err := c.Start(t.Context()); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
