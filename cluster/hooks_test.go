package cluster

import (
	"runtime"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

func TestHooksAwaitAndEncloseTheConnections(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		var tr trace
		slowly := func(event string) func(*scheduler.Task, *Worker) error {
			return func(t *scheduler.Task, w *Worker) error {
				defer tr.note(w, event)
				return t.Sleep(2 * time.Millisecond)
			}
		}
		cfg := Config{Workers: workers, OnStart: slowly("start"), OnStop: slowly("stop")}
		f, ln := serve(r, cfg, func(w *Worker, c *reactor.Conn) reactor.Handler {
			tr.note(w, "open")
			h := identify(w, c).(reactor.Funcs)
			h.Close = func(c *reactor.Conn, _ error) { // the handler outlives its connection
				seam.Open(w.Loop()).Retain(c)
				w.Loop().SetTimeout(10*time.Millisecond, func() {
					tr.note(w, "handled")
					seam.Open(w.Loop()).Release(c)
				})
			}
			return h
		})
		for id := range workers {
			expectEqual(r, tr.of(id), "start")
		}
		client := call(r, ln)
		server := answer(r, client)
		f.cancel()
		client.Close()
		r.Must(f.wait())
		for id := range workers {
			if id == server {
				expectEqual(r, tr.of(id), "start", "open", "handled", "stop")
			} else {
				expectEqual(r, tr.of(id), "start", "stop")
			}
		}
	})
}

func TestNothingIsAcceptedUntilEveryWorkerHasStarted(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f := newFixture(r, Config{Workers: 2, OnStart: func(t *scheduler.Task, w *Worker) error {
			return t.Sleep(time.Duration(w.ID()) * 10 * time.Second)
		}})
		ln := f.Listen(anyPort, identify)
		result := inBackground(func() error { return f.Start(f.ctx) })
		settle(r)
		client := call(r, ln)
		settle(r)
		expectEqual(r, []int{ln.Connections()}, 0)
		r.Must(rig.Receive(r, result))
		answer(r, client)
	})
}

// eachFailure runs test with a hook that fails on worker 1, in each way, and with the error's text.
func eachFailure(t *testing.T, test func(r *rig.Rig, hook func(*scheduler.Task, *Worker) error, want string)) {
	for want, fail := range map[string]func() error{
		"boom":   func() error { return errBoom },
		"bang":   func() error { panic("bang") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		hook := func(_ *scheduler.Task, w *Worker) error {
			if w.ID() == 1 {
				return fail()
			}
			return nil
		}
		t.Run(want, func(t *testing.T) { rig.Each(t, func(r *rig.Rig) { test(r, hook, want) }) })
	}
}

func TestOnStopRunsOnlyWhereOnStartSucceeded(t *testing.T) {
	eachFailure(t, func(r *rig.Rig, hook func(*scheduler.Task, *Worker) error, want string) {
		var tr trace
		f := newFixture(r, Config{Workers: 2, OnStart: hook, OnStop: tr.hook("stop")})
		expectMention(r, f.begin(), "worker 1: OnStart", want)
		expectEqual(r, tr.of(0), "stop")
		expectEqual(r, tr.of(1))
	})
}

func TestFailureInOnStopIsReturned(t *testing.T) {
	eachFailure(t, func(r *rig.Rig, hook func(*scheduler.Task, *Worker) error, want string) {
		f, _ := serve(r, Config{Workers: 2, OnStop: hook}, identify)
		expectMention(r, f.shutDown(), "worker 1: OnStop", want)
	})
}

func TestOnStopThatNeverEndsIsCancelled(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		slept := make(chan error, 1)
		f, _ := serve(r, Config{Workers: 1, OnStop: func(t *scheduler.Task, _ *Worker) error {
			slept <- t.Sleep(time.Hour)
			return nil
		}}, identify)
		expectIs(r, f.shutDown(), ErrDrainTimeout)
		expectIs(r, rig.Receive(r, slept), ErrDrainTimeout)
	})
}

func TestShortDrainTimeoutStillLeavesTimeForOnStop(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f, _ := serve(r, Config{Workers: 1, DrainTimeout: time.Millisecond, OnStop: func(t *scheduler.Task, _ *Worker) error {
			return t.Sleep(100 * time.Millisecond)
		}}, identify)
		r.Must(f.shutDown())
	})
}

func TestOnStopFollowsHandlersEvenOnAnAbandonedLoop(t *testing.T) {
	sizes(t, simulated, func(r *rig.Rig, workers int) {
		var tr trace
		f, ln := serve(r, Config{Workers: workers, OnStop: tr.hook("stop")}, func(w *Worker, c *reactor.Conn) reactor.Handler {
			h := identify(w, c).(reactor.Funcs)
			h.Close = func(*reactor.Conn, error) { tr.note(w, "close") }
			return h
		})
		answer(r, call(r, ln))
		f.cancel()
		settle(r)
		release := f.stall(0)
		expectIs(r, f.wait(), ErrDrainTimeout)
		settle(r)
		release()
		rig.Receive(r, f.workers[0].ended)
		expectEqual(r, tr.of(0), "close", "stop")
	})
}
