package reactor_test

import (
	"context"
	"log/slog"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const stalledMessage = "a callback stalled a loop"

// watched is a running loop whose stalls a test reads.
type watched struct {
	*rig.Rig
	*reactor.Loop
}

func watch(r *rig.Rig, threshold time.Duration) watched {
	l, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver), Logger: r.Logger, StallThreshold: threshold})
	r.Must(err)
	l.Hold()
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = l.Run(ctx) }) // it ends by being cancelled
	r.Cleanup(func() {
		stop()
		running.Wait()
	})
	return watched{r, l}
}

func (w watched) metrics() metrics.Worker { return seam.Open(w.Loop).Metrics() }

// blamed returns the stalls that name a callback. A busy machine adds others at any time.
func (w watched) blamed() (all []metrics.Stall) {
	for _, s := range w.metrics().RecentStalls {
		if s.Cause != metrics.Starved {
			all = append(all, s)
		}
	}
	return all
}

// awaitStack returns the stall that has frame in its stack.
func (w watched) awaitStack(frame string) (stall metrics.Stall) {
	w.Helper()
	w.Eventually("a stall is at "+frame, func() bool {
		all := w.blamed()
		if len(all) > 0 {
			stall = all[len(all)-1]
		}
		return stall.Ongoing && strings.Contains(stall.Stack, frame)
	})
	return stall
}

func (w watched) task(body func(*scheduler.Task)) {
	w.Must(w.Post(func() {
		scheduler.Go(context.Background(), w.Loop.Loop, func(t *scheduler.Task) (none struct{}, _ error) {
			body(t)
			return none, nil
		})
	}))
}

//go:noinline
func waitOnChannel(release <-chan struct{}) { <-release }

//go:noinline
func waitOnLock(release <-chan struct{}) {
	var mu sync.Mutex
	mu.Lock()
	go func() {
		<-release
		mu.Unlock()
	}()
	mu.Lock()
	mu.Unlock() //nolint:staticcheck // only the wait matters
}

//go:noinline
func spin(release <-chan struct{}) {
	var released atomic.Bool
	go func() {
		<-release
		released.Store(true)
	}()
	for !released.Load() { //nolint:revive // that is the point
	}
}

//go:noinline
func descend(depth int, release <-chan struct{}) {
	if depth == 0 {
		waitOnChannel(release)
		return
	}
	descend(depth-1, release)
}

func TestStallIsReportedWithItsStackWhileItLasts(t *testing.T) {
	inTimer := func(w watched, fn func()) { w.Must(w.Post(func() { w.SetTimeout(time.Millisecond, fn) })) }
	inImmediate := func(w watched, fn func()) { w.Must(w.Post(func() { w.SetImmediate(fn) })) }
	inTask := func(w watched, fn func()) { w.task(func(*scheduler.Task) { fn() }) }
	inSlice := func(w watched, fn func()) {
		w.task(func(t *scheduler.Task) {
			w.Must(t.Checkpoint())
			fn()
		})
	}
	relabelled := func(release <-chan struct{}) {
		pprof.Do(context.Background(), pprof.Labels("own", "label"), func(context.Context) { waitOnChannel(release) })
	}
	for name, c := range map[string]struct {
		place        func(watched, func())
		hold         func(<-chan struct{})
		cause        metrics.Cause
		phase, frame string
	}{
		"a timer computes":           {inTimer, spin, metrics.Computing, "timers", "reactor_test.spin"},
		"an immediate takes a lock":  {inImmediate, waitOnLock, metrics.Blocked, "check", "sync.(*Mutex).Lock"},
		"a task reads a channel":     {inTask, waitOnChannel, metrics.Blocked, "poll", "reactor_test.waitOnChannel"},
		"a slice never checks":       {inSlice, spin, metrics.Computing, "slices", "reactor_test.spin"},
		"the stack is very deep":     {inTask, func(r <-chan struct{}) { descend(1000, r) }, metrics.Blocked, "poll", "reactor_test.descend"},
		"a task sets its own labels": {inTask, relabelled, metrics.Blocked, "poll", "reactor_test.waitOnChannel"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Real(t, func(r *rig.Rig) {
				w, release := watch(r, 40*time.Millisecond), make(chan struct{})
				end := sync.OnceFunc(func() { close(release) })
				defer end()
				// Tasks that await, and goroutines that a callback started, have the loop's label too.
				for range 20 {
					w.task(func(t *scheduler.Task) { _ = t.Sleep(time.Hour) })
					r.Must(w.Post(func() { go func() { <-release }() }))
				}
				c.place(w, func() { c.hold(release) })
				stall := w.awaitStack(c.frame)
				if stall.Cause != c.cause || stall.Phase != c.phase || !strings.HasPrefix(stall.Callback, "reactor_test.") {
					r.Errorf("want %s in the %s phase, at %s; got %+v", c.cause, c.phase, c.frame, stall)
				}
				end()
				for _, want := range []string{stalledMessage, "phase=" + c.phase, "cause=" + string(c.cause), c.frame} {
					r.AwaitLog(want)
				}
			})
		})
	}
}

func TestEachStalledLoopGetsItsOwnStack(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		first, second, release := watch(r, 20*time.Millisecond), watch(r, 20*time.Millisecond), make(chan struct{})
		defer close(release)
		first.task(func(*scheduler.Task) { waitOnChannel(release) })
		second.task(func(*scheduler.Task) { waitOnLock(release) })
		first.awaitStack("waitOnChannel")
		second.awaitStack("waitOnLock")
	})
}

func TestStallIsFoundAmongTenThousandGoroutines(t *testing.T) {
	r := &rig.Rig{T: t}
	r.Logs = &rig.Logs{Logger: slog.New(slog.DiscardHandler)}
	w, release := watch(r, 20*time.Millisecond), make(chan struct{})
	var crowd sync.WaitGroup
	defer crowd.Wait()
	defer close(release)
	w.task(func(*scheduler.Task) {
		for range 10_000 {
			crowd.Go(func() { <-release })
		}
		w.SetImmediate(func() { waitOnLock(release) })
	})
	if stall := w.awaitStack("waitOnLock"); stall.Phase != "check" {
		t.Errorf("got %+v", stall)
	}
}

// simulated stalls are exact: a callback that sleeps holds the loop for just that long.
func simulated(t *testing.T, threshold time.Duration, test func(watched)) {
	t.Helper()
	rig.Simulate(t, 1, rig.Choppy, func(r *rig.Rig) { test(watch(r, threshold)) })
}

func (w watched) holdFor(times int, d time.Duration) {
	for range times {
		w.Must(w.Post(func() { time.Sleep(d) }))
	}
	time.Sleep(time.Duration(times)*d + 200*time.Millisecond)
}

func TestOnlyOneCallbackPastTheThresholdIsAStall(t *testing.T) {
	simulated(t, 0, func(w watched) {
		if w.holdFor(30, 97*time.Millisecond); w.Logged() != "" {
			w.Errorf("a long turn of shorter callbacks was reported")
		}
		w.holdFor(1, 103*time.Millisecond)
		stalls := w.metrics().RecentStalls
		if len(stalls) != 1 || stalls[0].Ongoing || (stalls[0].Duration-103*time.Millisecond).Abs() > 2*time.Millisecond {
			w.Errorf("want one stall of 103 ms, got %+v", stalls)
		}
	})
}

func TestLongStallIsLoggedBeforeItEndsAndOnceMoreAfter(t *testing.T) {
	simulated(t, 0, func(w watched) {
		w.Must(w.Post(func() { time.Sleep(time.Minute) }))
		time.Sleep(2 * time.Second)
		if log := w.Logged(); strings.Count(log, stalledMessage) != 1 || !strings.Contains(log, "ongoing=true") {
			w.Errorf("after 2 s the log has:\n%s", log)
		}
		time.Sleep(time.Minute)
		if log := w.Logged(); strings.Count(log, "\n") != 2 || !strings.Contains(log, "turning again") || !strings.Contains(log, "duration=1m0") {
			w.Errorf("at the end the log has:\n%s", log)
		}
	})
}

func TestStallReportsAreRationedButAllAreCounted(t *testing.T) {
	simulated(t, 0, func(w watched) {
		w.holdFor(60, 200*time.Millisecond)
		log, state := w.Logged(), w.metrics()
		if lines := strings.Count(log, stalledMessage); lines != 4 || !strings.Contains(log, "suppressed=") {
			w.Errorf("12 s of stalls gave %d lines, want 3 at once and 1 after 10 s", lines)
		}
		if n, last := state.Stalls[metrics.Blocked], state.RecentStalls[len(state.RecentStalls)-1]; n != 60 || last.Number != 60 || len(state.RecentStalls) > 16 {
			w.Errorf("counted %d and kept %d, the last of them number %d", n, len(state.RecentStalls), last.Number)
		}
	})
}

func TestStallThatEndsTheLoopIsReportedBeforeRunReturns(t *testing.T) {
	rig.Simulate(t, 1, rig.Choppy, func(r *rig.Rig) {
		l, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver), Logger: r.Logger})
		r.Must(err)
		l.SetImmediate(func() { time.Sleep(110 * time.Millisecond) })
		if r.Must(l.Run(r.Context())); !strings.Contains(r.Logged(), stalledMessage) {
			r.Error("nothing was logged")
		}
	})
}

func TestStallReportsCanBeTurnedOff(t *testing.T) {
	simulated(t, reactor.NoStallReports, func(w watched) {
		if w.holdFor(1, time.Second); w.Logged() != "" || w.Health(time.Minute).Lag.Max != time.Second {
			w.Errorf("want no report, but the lag still measured; got %+v", w.Health(time.Minute))
		}
	})
}

func TestWatchdogLeavesAnIdleLoopAsleep(t *testing.T) {
	simulated(t, 0, func(w watched) {
		w.holdFor(1, time.Millisecond)
		before := tasks.Core(w.Loop.Loop).Meter().Pulse()
		if time.Sleep(time.Hour); tasks.Core(w.Loop.Loop).Meter().Pulse() != before {
			w.Error("the loop was woken")
		}
	})
}

func TestLoopThatOnlyLacksAProcessorBlamesNoCallback(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	rig.Real(t, func(r *rig.Rig) {
		w, release := watch(r, 0), make(chan struct{})
		var hogs sync.WaitGroup
		defer hogs.Wait()
		defer close(release)
		// Gosched stands for a preemption in the middle of a callback that has next to nothing to do.
		r.Must(w.Post(func() { w.SetInterval(time.Millisecond, runtime.Gosched) }))
		for range 12 {
			hogs.Go(func() { spin(release) })
		}
		r.Eventually("it has starved three times", func() bool { return w.metrics().Stalls[metrics.Starved] >= 3 })
		r.AwaitLog("a loop was starved of a processor")
		if blamed := w.blamed(); len(blamed) > 0 {
			r.Errorf("a callback was blamed: %+v", blamed)
		}
		if lag := w.Health(time.Minute).Lag.Max; lag < 100*time.Millisecond {
			r.Errorf("the longest delay is %v", lag)
		}
	})
}
