package scheduler

import (
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestPostsFromManyGoroutinesRunOnceAndInOrder(t *testing.T) {
	const posters, each = 8, 500
	onLoop(t, func(r *rig) {
		release := r.Hold()
		var next [posters]int
		var wg sync.WaitGroup
		for p := range posters {
			wg.Go(func() {
				for i := range each {
					r.post(func() {
						if next[p] != i {
							r.t.Errorf("poster %d: post %d ran in place %d", p, i, next[p])
						}
						next[p]++
					})
					runtime.Gosched() // lets the loop fall asleep between posts
				}
			})
		}
		go func() { wg.Wait(); r.post(release) }()
		r.run()
		for p, n := range next {
			if n != each {
				r.t.Errorf("poster %d: %d of %d posts ran", p, n, each)
			}
		}
	})
}

func TestFloodOfPostsIsSpreadOverTurns(t *testing.T) {
	const postedPerTurn = 1024
	onLoop(t, func(r *rig) {
		ran, ranByCheck := 0, 0
		for range 2*postedPerTurn + 1 {
			r.post(func() { ran++ })
		}
		r.SetImmediate(func() { ranByCheck = ran })
		r.run()
		if ranByCheck != postedPerTurn || ran != 2*postedPerTurn+1 {
			r.t.Errorf("%d posts ran in the first turn, and %d in all", ranByCheck, ran)
		}
	})
}

func TestPostsDuringOneSleepShareOneWakeUp(t *testing.T) {
	onLoop(t, func(r *rig) {
		release := r.Hold()
		p := r.hookPoller()
		p.wake = r.noting("wake")
		p.wait = func(time.Duration) {
			p.wait = func(time.Duration) {}
			r.post(r.noting("a"))
			r.post(r.noting("b"))
			r.post(func() { r.post(release) }) // the loop is awake by then
		}
		r.expect("wake a b")
	})
}

func TestFullInboxRefusesPostsButNotDeliveries(t *testing.T) {
	onLoopWith(t, Config{MaxPosted: 2}, func(r *rig) {
		r.post(r.noting("a"))
		r.post(func() { r.post(r.noting("room-again")) })
		r.expectErr(r.Post(r.noting("refused")), ErrQueueFull)
		r.core.Reserve()(r.noting("delivered"))
		r.expect("a delivered room-again")
	})
}

func TestPostAfterTheEndIsRefused(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.run()
		r.expectErr(r.Post(func() {}), ErrClosed)
		if r.core.Deliver(nil) {
			r.t.Error("an ended loop accepted a delivery")
		}
	})
}

func TestPostRacingTheExitIsRunOrRefused(t *testing.T) {
	for range 300 {
		l := mustNew(t, Config{})
		accepted, ran := 0, 0
		started := make(chan struct{})
		var wg sync.WaitGroup
		wg.Go(func() {
			close(started)
			for range 50 {
				if err := l.Post(func() { ran++ }); err == nil {
					accepted++
				} else if !errors.Is(err, ErrClosed) {
					t.Error(err)
				}
				runtime.Gosched()
			}
		})
		<-started
		err := l.Run(t.Context())
		if wg.Wait(); err != nil || ran != accepted {
			t.Fatalf("%d of %d accepted posts ran; Run returned %v", ran, accepted, err)
		}
	}
}

func TestPostFromTheLastCallbackStillRuns(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.SetImmediate(func() { r.post(r.noting("posted")) })
		r.expect("posted")
	})
}

func TestLoopWaitsForEveryHold(t *testing.T) {
	onLoop(t, func(r *rig) {
		first, second := r.Hold(), r.Hold()
		r.post(first)
		r.post(first)
		time.AfterFunc(time.Hour, func() { r.post(second) })
		r.run()
		r.stamp("end")
		r.expectTrace("end@1h0m0s")
	})
}
