package scheduler

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// measured runs a loop beside test, on the virtual clock, where a callback that sleeps holds the loop for just that long.
func measured(t *testing.T, test func(*testing.T, *Loop)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l, err := New(Config{})
		if err != nil {
			t.Fatal(err)
		}
		l.Hold()
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = l.Run(ctx) }) // it ends by being cancelled
		defer running.Wait()
		defer stop()
		test(t, l)
	})
}

func mustPost(t *testing.T, l *Loop, fn func()) {
	t.Helper()
	if err := l.Post(fn); err != nil {
		t.Fatal(err)
	}
}

func holding(d time.Duration) func() { return func() { time.Sleep(d) } }

func expectNear(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > want*7/100 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestOneLongStallOutweighsManyQuickTurns(t *testing.T) {
	measured(t, func(t *testing.T, l *Loop) {
		mustPost(t, l, func() { l.SetInterval(time.Millisecond, func() {}) })
		time.Sleep(4500 * time.Millisecond)
		mustPost(t, l, holding(2*time.Second))
		time.Sleep(5500 * time.Millisecond)
		h := l.Health(10 * time.Second)
		// A fifth of all input meets the stall, and waits anything up to its length.
		expectNear(t, "the window", h.Window, 10*time.Second)
		expectNear(t, "the mean", h.Lag.Mean, 200*time.Millisecond)
		expectNear(t, "P50", h.Lag.P50, 0)
		expectNear(t, "P90", h.Lag.P90, time.Second)
		expectNear(t, "P99", h.Lag.P99, 1900*time.Millisecond)
		if h.Lag.Max != 2*time.Second || h.Utilization != 0.2 {
			t.Errorf("got %+v, want a maximum of 2 s and a fifth used", h)
		}
	})
}

func TestStallLeavesTheWindowInTime(t *testing.T) {
	measured(t, func(t *testing.T, l *Loop) {
		mustPost(t, l, holding(300*time.Millisecond))
		time.Sleep(30 * time.Second)
		if recent, longer := l.Health(10*time.Second), l.Health(time.Minute); recent.Lag != (Lag{}) || longer.Lag.Max != 300*time.Millisecond {
			t.Errorf("after 30 s: %+v in 10 s, and %+v in a minute", recent.Lag, longer.Lag)
		}
		// The same place in the ring comes round again.
		time.Sleep(31 * time.Second)
		mustPost(t, l, holding(20*time.Millisecond))
		time.Sleep(time.Second)
		if h := l.Health(time.Hour); h.Lag.Max != 20*time.Millisecond || h.Lag.P99 != 0 || h.Window > 61*time.Second {
			t.Errorf("after a minute: %+v", h)
		}
	})
}

func TestHealthShowsAStallThatIsUnderWay(t *testing.T) {
	measured(t, func(t *testing.T, l *Loop) {
		mustPost(t, l, func() { l.SetImmediate(holding(3 * time.Minute)) })
		time.Sleep(2 * time.Minute)
		for range 2 { // during it, and just after
			h := l.Health(10 * time.Second)
			if h.Utilization < 0.99 || h.Lag.Max < 2*time.Minute {
				t.Errorf("got %+v", h)
			}
			expectNear(t, "the check phase", h.Phases.Check, 10*time.Second)
			time.Sleep(time.Minute + time.Millisecond)
		}
	})
}

func TestTimeIsSplitByPhase(t *testing.T) {
	measured(t, func(t *testing.T, l *Loop) {
		const ms = time.Millisecond
		mustPost(t, l, func() {
			l.SetTimeout(ms, holding(1*ms))
			l.core.Pend(callback(holding(2 * ms)))
			var once *Watcher
			once = l.OnPrepare(func() { time.Sleep(3 * ms); once.Stop() })
			time.Sleep(4 * ms)
			l.SetImmediate(holding(5 * ms))
			Repeat(context.Background(), l, func() (bool, error) { time.Sleep(6 * ms); return false, nil })
			l.core.Closing(callback(holding(7 * ms)))
		})
		time.Sleep(time.Second)
		if got, want := l.Health(time.Second).Phases, (Phases{1 * ms, 2 * ms, 3 * ms, 4 * ms, 5 * ms, 6 * ms, 7 * ms}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestQueueDepthsAreThoseAtThePoll(t *testing.T) {
	measured(t, func(t *testing.T, l *Loop) {
		seen := make(chan Queues)
		mustPost(t, l, func() {
			for range 3 {
				l.SetTimeout(time.Hour, func() {})
				Go(context.Background(), l, func(t *Task) (bool, error) { return true, t.Sleep(time.Hour) })
			}
			l.SetTimeout(time.Hour, func() {}).Stop()
			l.SetImmediate(func() {
				l.SetImmediate(func() {})
				l.SetImmediate(func() { seen <- l.Health(0).Queues })
				mustPost(t, l, func() {})
				Go(context.Background(), l, func(t *Task) (bool, error) {
					return true, errors.Join(t.Checkpoint(), t.Sleep(0), t.Checkpoint())
				})
			})
		})
		if got, want := <-seen, (Queues{Timers: 6, Posted: 1, Immediates: 2, Slices: 1, Tasks: 4}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if synctest.Wait(); l.Health(0).Queues != (Queues{Timers: 6, Tasks: 3}) {
			t.Errorf("at rest: %+v", l.Health(0).Queues)
		}
	})
}

func statsOf(pool string) (byName map[string]CallStats) {
	byName = map[string]CallStats{}
	for _, s := range OffloadStats() {
		if s.Pool == pool {
			byName[s.Name] = s
		}
	}
	return byName
}

func takeASecond(context.Context) (bool, error) {
	time.Sleep(time.Second)
	return true, nil
}

func TestOffloadedTimeIsSplitIntoQueuedRunningAndResuming(t *testing.T) {
	measured(t, func(t *testing.T, l *Loop) {
		pool, err := NewPool(PoolConfig{Name: t.Name(), Size: 1, Queue: 2})
		if err != nil {
			t.Fatal(err)
		}
		before := statsOf(t.Name())["query"] // of an earlier -count
		for range 4 {
			mustPost(t, l, func() {
				Go(context.Background(), l, func(t *Task) (bool, error) {
					_, err := OffloadTo(t, pool, takeASecond, Named(" query "))
					return err == nil, nil
				})
			})
		}
		time.Sleep(500 * time.Millisecond)
		if s := statsOf(t.Name())["query"]; s.Queued.Now != 2 || s.Running.Now != 1 || s.Refused-before.Refused != 1 {
			t.Errorf("at first: %+v", s)
		}
		mustPost(t, l, holding(9500*time.Millisecond))
		time.Sleep(time.Minute)
		s := statsOf(t.Name())["query"]
		expectNear(t, "queued", s.Queued.Time-before.Queued.Time, (0+1+2)*time.Second)
		expectNear(t, "running", s.Running.Time-before.Running.Time, 3*time.Second)
		expectNear(t, "resuming", s.Resuming.Time-before.Resuming.Time, (9+8+7)*time.Second)
		if s.Queued.Now+s.Running.Now+s.Resuming.Now != 0 || s.Running.Entered-before.Running.Entered != 3 {
			t.Errorf("at the end: %+v", s)
		}
	})
}

func TestUnnamedCallsAndPoolsAreNamedForTheirCode(t *testing.T) {
	measured(t, func(t *testing.T, l *Loop) {
		pool, err := NewPool(PoolConfig{})
		if err != nil {
			t.Fatal(err)
		}
		mustPost(t, l, func() {
			Go(context.Background(), l, func(t *Task) (bool, error) { return OffloadTo(t, pool, takeASecond) })
		})
		time.Sleep(time.Minute)
		for _, s := range OffloadStats() {
			if strings.HasPrefix(s.Pool, "scheduler/health_test.go:") && s.Name == "scheduler.takeASecond" {
				return
			}
		}
		t.Errorf("got %+v", OffloadStats())
	})
}
