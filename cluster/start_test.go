package cluster

import (
	"context"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

func TestFailedStartNamesTheCauseAndLeavesNothing(t *testing.T) {
	failOnFirst := func(t *scheduler.Task, w *Worker) error {
		if w.ID() == 0 {
			return errBoom
		}
		return t.Sleep(time.Hour)
	}
	for name, spoil := range map[string]func(f *fixture, busy string) (want string){
		"bad address": func(f *fixture, _ string) string { return f.Listen("127.0.0.1:99999", identify).address },
		"port in use": func(f *fixture, busy string) string { return f.Listen(busy, identify).address },
		"nil open":    func(f *fixture, _ string) string { return f.Listen(anyPort, nil).address },
		"hook": func(f *fixture, _ string) string {
			f.cfg.OnStart = failOnFirst
			return "worker 0: OnStart: boom"
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachSize(t, func(r *rig.Rig, workers int) {
				_, busy := serve(r, Config{Workers: 1}, identify)
				before := descriptors()
				f := newFixture(r, Config{Workers: workers})
				good := f.Listen(anyPort, identify)
				want := spoil(f, busy.Addr().String())
				expectMention(r, f.begin(), want)
				expectMention(r, f.wait(), want)
				if after := descriptors(); after > before {
					r.Errorf("%d descriptors were left open", after-before)
				}
				if addr := good.Addr(); addr != nil { // some faults are found before anything is bound
					expectFree(r, addr)
				}
			})
		})
	}
}

// descriptors counts the open ones, or returns 0 where the system does not list them.
func descriptors() int {
	open, _ := os.ReadDir("/proc/self/fd")
	return len(open)
}

func TestStartWithACancelledContextDoesNothing(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		var tr trace
		f := newFixture(r, Config{Workers: workers, OnStart: tr.hook("start")})
		ln := f.Listen(anyPort, identify)
		f.cancel()
		expectIs(r, f.begin(), context.Canceled)
		expectEqual(r, tr.of(0))
		if ln.Addr() != nil {
			r.Errorf("%v was bound", ln.Addr())
		}
	})
}

func TestCancellingDuringStartEndsTheHooks(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		var tr trace
		entered := make(chan struct{}, workers)
		f := newFixture(r, Config{Workers: workers, OnStop: tr.hook("stop"), OnStart: func(t *scheduler.Task, w *Worker) error {
			entered <- struct{}{}
			defer tr.note(w, "ended")
			return t.Sleep(time.Hour)
		}})
		ln := f.Listen(anyPort, identify)
		result := inBackground(func() error { return f.Run(f.ctx) })
		for range workers {
			rig.Receive(r, entered)
		}
		f.cancel()
		expectIs(r, rig.Receive(r, result), context.Canceled)
		for id := range workers {
			expectEqual(r, tr.of(id), "ended")
		}
		expectFree(r, ln.Addr())
	})
}

func TestCancellingFreesAStartWhoseOnlyLoopIsStuck(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		released := make(chan struct{})
		defer close(released)
		f := newFixture(r, Config{Workers: 1, OnStart: func(_ *scheduler.Task, w *Worker) error {
			return w.Loop().Post(func() { <-released })
		}})
		ln := f.Listen(anyPort, identify)
		time.AfterFunc(time.Second, f.cancel)
		expectIs(r, f.begin(), context.Canceled)
		expectFree(r, ln.Addr())
	})
}

func TestOnlyLoopDyingBeforeItAcceptsFailsTheStart(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		f := newFixture(r, Config{Workers: 1, OnStart: func(_ *scheduler.Task, w *Worker) error {
			return w.Loop().Post(runtime.Goexit)
		}})
		ln := f.Listen(anyPort, identify)
		expectMention(r, f.begin(), "Goexit")
		expectFree(r, ln.Addr())
	})
}

func TestClusterRunsOnce(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f := newFixture(r, Config{Workers: 2})
		expectMention(r, f.wait(), "not started")
		r.Must(f.begin())
		expectMention(r, f.begin(), "already started")
		r.Must(f.shutDown())
		r.Must(f.wait())
	})
}
