package scheduler

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

func after(r *rig, d time.Duration, value int, err error) *Future[int] {
	f, settle := NewFuture[int](r.Loop)
	r.SetTimeout(d, func() { settle(value, err) })
	return f
}

func never(r *rig) *Future[int] {
	f, _ := NewFuture[int](r.Loop)
	return f
}

// stampResult notes f's error or else its value.
func stampResult[T any](r *rig, f *Future[T]) {
	f.OnSettled(func(value T, err error) {
		if err != nil {
			r.stamp(err)
		} else {
			r.stamp(value)
		}
	})
}

func TestReactionsRunLaterInOrderWithTheFirstResult(t *testing.T) {
	onLoop(t, func(r *rig) {
		f, settle := NewFuture[int](r.Loop)
		react := func(name string) { f.OnSettled(func(v int, err error) { r.note(fmt.Sprint(name, v, err)) }) }
		react("a")
		react("b")
		settle(1, nil)
		settle(2, errBoom)
		react("c")
		r.note("caller")
		r.expect("caller a1 <nil> b1 <nil> c1 <nil>")
	})
}

func TestCombinators(t *testing.T) {
	one := func(r *rig) *Future[int] { return Resolved(r.Loop, 1) }
	failed := func(r *rig) *Future[int] { return Rejected[int](r.Loop, errBoom) }
	double := func(v int) (int, error) { return 2 * v, nil }
	rescue := func(error) (int, error) { return 9, nil }
	for _, c := range []struct {
		name, want string
		build      func(r *rig)
	}{
		{"Then maps a value", "4@0s", func(r *rig) { stampResult(r, Then(Then(one(r), double), double)) }},
		{"Then passes an error on", "boom@0s", func(r *rig) { stampResult(r, Then(failed(r), double)) }},
		{"Then can fail", "boom@0s", func(r *rig) {
			stampResult(r, Then(one(r), func(int) (int, error) { return 0, errBoom }))
		}},
		{"Chain waits for the inner future", "2@5ms", func(r *rig) {
			stampResult(r, Chain(one(r), func(v int) *Future[int] { return after(r, 5*ms, v+1, nil) }))
		}},
		{"Chain passes an error on", "boom@0s", func(r *rig) {
			stampResult(r, Chain(failed(r), func(int) *Future[int] { return one(r) }))
		}},
		{"Catch replaces an error", "9@0s", func(r *rig) { stampResult(r, failed(r).Catch(rescue)) }},
		{"Catch passes a value on", "1@0s", func(r *rig) { stampResult(r, one(r).Catch(rescue)) }},
		{"Finally keeps a value", "f 1@0s", func(r *rig) { stampResult(r, one(r).Finally(r.noting("f"))) }},
		{"Finally keeps an error", "f boom@0s", func(r *rig) { stampResult(r, failed(r).Finally(r.noting("f"))) }},
		{"All keeps the order of its arguments", "[3 2 1]@9ms", func(r *rig) {
			stampResult(r, All(r.Loop, after(r, 9*ms, 3, nil), after(r, ms, 2, nil), one(r)))
		}},
		{"All fails at the first error", "boom@1ms", func(r *rig) {
			stampResult(r, All(r.Loop, never(r), after(r, ms, 0, errBoom)))
		}},
		{"All of nothing is ready", "[]@0s", func(r *rig) { stampResult(r, All[int](r.Loop)) }},
		{"Race takes the first value", "2@1ms", func(r *rig) {
			stampResult(r, Race(r.Loop, after(r, 2*ms, 0, errBoom), after(r, ms, 2, nil)))
		}},
		{"Race takes the first error", "boom@0s", func(r *rig) { stampResult(r, Race(r.Loop, failed(r), one(r))) }},
		{"Race of nothing fails", "scheduler: Race needs at least one future@0s", func(r *rig) {
			stampResult(r, Race[int](r.Loop))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			onLoop(t, func(r *rig) { c.build(r); r.expect(c.want) })
		})
	}
}

func TestTimeoutFailsWithoutStoppingTheWork(t *testing.T) {
	onLoop(t, func(r *rig) {
		work := after(r, 9*ms, 1, nil)
		work.Timeout(5 * ms).OnSettled(func(_ int, err error) {
			r.expectErr(err, context.DeadlineExceeded)
			r.stamp("expired")
		})
		stampResult(r, work)
		r.expect("expired@5ms 1@9ms")
	})
}

func TestUnneededTimeoutDoesNotHoldTheLoop(t *testing.T) {
	onLoop(t, func(r *rig) {
		stampResult(r, after(r, ms, 1, nil).Timeout(time.Hour))
		r.run()
		r.stamp("end")
		r.expectTrace("1@1ms end@1ms")
	})
}

func TestLongLivedFutureForgetsThoseWhoLostInterest(t *testing.T) {
	onLoop(t, func(r *rig) {
		f := never(r)
		f.Timeout(ms)
		All(r.Loop, f, Rejected[int](r.Loop, errBoom))
		ctx, cancel := context.WithTimeout(r.t.Context(), ms)
		defer cancel()
		Go(ctx, r.Loop, f.Await)
		r.run()
		r.expectLog("nobody observed") // the time-out's failure, and that of All
		r.expectLog("nobody observed")
		if n := len(f.reactions.Values()); n != 0 {
			r.t.Errorf("%d reactions are left", n)
		}
	})
}

func TestFuturesOfDifferentLoopsDoNotMix(t *testing.T) {
	onLoop(t, func(r *rig) {
		foreign := Resolved(mustNew(r.t, Config{}), 1)
		mixed := func(_ int, err error) { r.note(errors.Is(err, errOtherLoop)) }
		Race(r.Loop, foreign).OnSettled(mixed)
		r.spawn(r.t.Context(), func(task *Task) {
			mixed(foreign.Await(task))
		})
		Chain(Resolved(r.Loop, 0), func(int) *Future[int] { return foreign }).OnSettled(mixed)
		r.expect("true true true")
		for range 3 {
			r.expectLog("another loop", "future_test.go")
		}
	})
}
