package scheduler

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// chain queues links one from another, each taking cost, and counts them.
func chain(queue func(func()), links int, cost time.Duration) (ran *int) {
	ran = new(int)
	var link func()
	link = func() {
		time.Sleep(cost)
		if *ran++; *ran < links {
			queue(link)
		}
	}
	queue(link)
	return ran
}

func TestChainYieldsOnlyPastBothLimits(t *testing.T) {
	queues := map[string]func(*rig, func()){"ticks": (*rig).NextTick, "microtasks": (*rig).QueueMicrotask}
	for _, c := range []struct {
		name           string
		cost           time.Duration
		links, yieldAt int
	}{
		{"long but quick", 0, 5000, 5000},
		{"slow but short", ms, 1000, 1000},
		{"count passed last", ms, 2500, 1000},
		{"time passed last", 5 * time.Microsecond, 2500, 2004}, // the first three links are not timed
	} {
		for kind, queue := range queues {
			t.Run(c.name+"/"+kind, func(t *testing.T) {
				onLoop(t, func(r *rig) {
					var ran *int
					r.post(func() {
						ran = chain(func(fn func()) { queue(r, fn) }, c.links, c.cost)
						r.SetImmediate(func() { r.note(*ran) })
					})
					r.run()
					r.note(*ran)
					r.expectTrace(fmt.Sprint(c.yieldAt, c.links))
					if c.yieldAt < c.links {
						r.expectLog("starving") // once, however often it yields
					}
				})
			})
		}
	}
}

func TestOtherCallbacksGetTheirTicksWhileAChainIsSetAside(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.post(func() {
			ran := chain(r.NextTick, 1500, ms)
			r.SetImmediate(func() { r.NextTick(func() { r.note(*ran) }) })
			r.SetImmediate(func() { r.note(*ran) })
		})
		r.expect("1000 1000")
		r.expectLog("starving")
	})
}

func TestRunawayTicksDoNotHoldUpATaskOrACancelledRun(t *testing.T) {
	onLoop(t, func(r *rig) {
		const links = 9000
		ctx, cancel := context.WithTimeout(r.t.Context(), 1500*ms)
		defer cancel()
		ran := chain(r.NextTick, links, ms)
		r.spawn(context.Background(), func(task *Task) { r.expectErr(task.Sleep(time.Hour), context.Canceled) })
		r.expectErr(r.Run(ctx), context.DeadlineExceeded)
		if *ran == links {
			r.t.Error("Run waited for the whole chain")
		}
		r.expectLog("starving")
	})
}

func TestAlwaysReadyAwaitsLetThePollIn(t *testing.T) {
	onLoop(t, func(r *rig) {
		awaits := 0
		r.spawn(r.t.Context(), func(task *Task) {
			r.expectErr(task.Sleep(0), nil)
			r.post(func() { r.note(awaits) })
			for ; awaits < 1500; awaits++ {
				time.Sleep(ms)
				_, err := Resolved(r.Loop, 0).Await(task)
				r.expectErr(err, nil)
			}
			r.note(awaits)
		})
		r.expect("999 1500")
		r.expectLog("starving")
	})
}
