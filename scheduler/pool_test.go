package scheduler

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"
)

func (r *rig) pool(cfg PoolConfig) *Pool {
	pool, err := NewPool(cfg)
	if err != nil {
		r.t.Fatal(err)
	}
	return pool
}

func sleepFor(d time.Duration) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		time.Sleep(d)
		return labelOf(ctx), nil
	}
}

func TestPoolUnderASmallQuotaRestsBetweenCalls(t *testing.T) {
	onLoop(t, func(r *rig) {
		pool := r.pool(PoolConfig{Size: 1})
		pool.rest = 2
		r.spawn(context.Background(), func(task *Task) {
			for _, d := range []time.Duration{10 * ms, time.Second, 0} {
				_, err := OffloadTo(task, pool, sleepFor(d))
				r.stamp(err)
			}
		})
		r.expect("<nil>@10ms <nil>@1.03s <nil>@1.13s")
	})
}

func TestPoolBoundsItsCallsAndItsQueue(t *testing.T) {
	onLoop(t, func(r *rig) {
		pool := r.pool(PoolConfig{Size: 2, Queue: 1})
		for range 4 {
			r.spawn(labelled(r.t.Context(), "done"), func(task *Task) {
				label, err := OffloadTo(task, pool, sleepFor(10*ms))
				if errors.Is(err, ErrQueueFull) {
					label = "refused"
				}
				r.stamp(label)
			})
		}
		r.SetTimeout(5*ms, r.stamping("timer"))
		r.expect("refused@0s timer@5ms done@10ms done@10ms done@20ms")
	})
}

func TestBusyPoolDoesNotStarveAnother(t *testing.T) {
	onLoop(t, func(r *rig) {
		files, names := r.pool(PoolConfig{Size: 1}), r.pool(PoolConfig{Size: 1})
		for _, call := range []struct {
			pool *Pool
			time time.Duration
		}{{files, time.Second}, {files, time.Second}, {names, ms}} {
			r.spawn(r.t.Context(), func(task *Task) {
				_, err := OffloadTo(task, call.pool, sleepFor(call.time))
				r.stamp(err)
			})
		}
		r.expect("<nil>@1ms <nil>@1s <nil>@2s")
	})
}

func TestResultArrivesInThePollPhase(t *testing.T) {
	onLoop(t, func(r *rig) {
		phase := "before"
		r.hookPoller().dispatch = func() {
			phase = "poll"
			r.SetImmediate(func() { phase = "check" }).Unref()
		}
		r.spawn(r.t.Context(), func(task *Task) {
			_, err := OffloadTo(task, r.pool(PoolConfig{}), sleepFor(ms))
			r.expectErr(err, nil)
			r.note(phase)
		})
		r.expect("poll")
	})
}

func TestCancelledOffloadWaitsForARunningCallAndSkipsAQueuedOne(t *testing.T) {
	onLoop(t, func(r *rig) {
		pool := r.pool(PoolConfig{Size: 1})
		ctx, cancel := context.WithCancelCause(r.t.Context())
		r.SetTimeout(5*ms, func() { cancel(errBoom) })
		r.spawn(ctx, func(task *Task) {
			_, err := OffloadTo(task, pool, func(ctx context.Context) (int, error) {
				<-ctx.Done()
				time.Sleep(10 * ms)
				return 0, context.Cause(ctx)
			})
			r.expectErr(err, errBoom)
			r.stamp("running")
		})
		r.spawn(ctx, func(task *Task) {
			r.expectErr(task.Sleep(ms), nil)
			_, err := OffloadTo(task, pool, func(context.Context) (int, error) { panic("a cancelled call ran") })
			r.expectErr(err, context.Canceled, errBoom)
			r.stamp("queued")
		})
		r.expect("queued@5ms running@15ms")
	})
}

func TestCrashInAPoolIsAnErrorAndFreesItsSlot(t *testing.T) {
	onLoop(t, func(r *rig) {
		pool := r.pool(PoolConfig{Size: 1})
		r.spawn(r.t.Context(), func(task *Task) {
			for _, crash := range []func(){func() { panic("boom") }, runtime.Goexit} {
				_, err := OffloadTo(task, pool, func(context.Context) (int, error) { crash(); return 0, nil })
				report, ok := errors.AsType[*PanicError](err)
				r.note(ok && strings.Contains(report.Stack, "pool_test.go"))
			}
		})
		r.expect("true true")
	})
}

func TestPoolSizeFromTheEnvironment(t *testing.T) {
	for text, want := range map[string][2]int{"": {bareLoopCalls, 64}, " 4 ": {4, 4}, "0": {}, "-1": {}, "many": {}, "100000": {}} {
		t.Setenv("ROTA_POOL_SIZE", text)
		switch pools, err := newDefaultPools(); {
		case want[0] == 0 && (err == nil || !strings.Contains(err.Error(), "ROTA_POOL_SIZE")):
			t.Errorf("%q: the error is %v", text, err)
		case want[0] != 0 && (err != nil || [2]int{pools.blocking.cfg.Size, pools.files.cfg.Size} != want):
			t.Errorf("%q: got %+v, %v; want the sizes %d", text, pools, err, want)
		}
	}
}

func TestComputeLeavesTheLoopAProcessor(t *testing.T) {
	l := mustNew(t, Config{})
	Go(t.Context(), l, func(task *Task) (int, error) {
		processors, err := Compute(task, func(context.Context) (int, error) { return runtime.GOMAXPROCS(0), nil })
		if pool, _ := cpuPool(); err != nil || processors <= pool.cfg.Size {
			t.Errorf("GOMAXPROCS is %d beside a pool of %d: %v", processors, pool.cfg.Size, err)
		}
		return 0, nil
	})
	if err := l.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
}
