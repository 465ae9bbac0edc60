package scheduler

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// traceHooks notes each hook as +kind<trigger's kind, [kind, kind] and -kind.
func (r *rig) traceHooks() {
	kinds := map[uint64]string{}
	r.Track(Hooks{
		Init: func(res Resource) {
			if kinds[res.ID] != "" {
				r.t.Errorf("a second init of %v", res)
			}
			kinds[res.ID] = res.Kind
			r.note(strings.TrimSuffix("+"+res.Kind+"<"+kinds[res.Trigger], "<"))
		},
		Before:  func(res Resource) { r.note("[" + res.Kind) },
		After:   func(res Resource) { r.note(res.Kind + "]") },
		Destroy: func(res Resource) { r.note("-" + res.Kind) },
	})
}

func (r *rig) expectAlive(tracker *Tracker, want string) {
	r.t.Helper()
	var kinds []string
	for _, res := range tracker.Alive() {
		if !res.KeepsAlive {
			res.Kind = "(" + res.Kind + ")"
		}
		kinds = append(kinds, res.Kind)
	}
	if got := strings.Join(kinds, " "); got != want {
		r.t.Errorf("alive:\n got %s\nwant %s", got, want)
	}
}

func idle() {}

func TestHooksFollowEachKindOfResource(t *testing.T) {
	for name, c := range map[string]struct {
		scenario func(*rig)
		want     string
	}{
		"a chain of triggers": {func(r *rig) {
			r.SetImmediate(func() { r.NextTick(func() { r.QueueMicrotask(idle) }) })
		}, "+immediate [immediate +tick<immediate immediate] -immediate [tick +microtask<tick tick] -tick [microtask microtask] -microtask"},
		"an interval that stops itself": {func(r *rig) {
			var timer *Timer
			timer = r.SetInterval(ms, func() {
				if len(r.trace) > 2 {
					timer.Stop()
				}
			})
		}, "+interval [interval interval] [interval interval] -interval"},
		"a timeout that is reset, stopped and revived": {func(r *rig) {
			timer := r.SetTimeout(ms, idle)
			timer.Reset(ms)
			timer.Stop()
			timer.Stop()
			timer.Reset(ms)
		}, "+timeout -timeout +timeout [timeout timeout] -timeout"},
		"a watcher and a hold": {func(r *rig) {
			release := r.Hold()
			r.OnPrepare(release).Unref()
		}, "+hold +watcher [watcher -hold watcher] -watcher"},
		"a future and its reactions": {func(r *rig) {
			f, settle := NewFuture[int](r.Loop)
			f.OnSettled(func(int, error) { f.OnSettled(func(int, error) {}) })
			settle(1, nil)
		}, "+future [future +microtask<future future] -future [microtask microtask] -microtask"},
		"a task that offloads": {func(r *rig) {
			Go(context.Background(), r.Loop, func(t *Task) (int, error) {
				return Offload(t, func(context.Context) (int, error) { return 0, nil })
			})
		}, "+task [task +offload<task task] [task -offload task] -task"},
		"posts from outside and inside": {func(r *rig) {
			r.post(func() { r.post(idle) })
		}, "+post [post +post<post post] -post [post post] -post"},
		"a panic": {func(r *rig) {
			r.SetTimeout(ms, func() { panic("boom") })
			r.SetTimeout(2*ms, func() { r.expectLog("boom") }).Unref()
			r.SetTimeout(3*ms, idle)
		}, "+timeout +timeout +timeout [timeout timeout] -timeout [timeout timeout] -timeout [timeout timeout] -timeout"},
		"a Goexit in a task": {func(r *rig) {
			r.spawn(context.Background(), func(*Task) { runtime.Goexit() })
			r.SetImmediate(func() { r.expectLog("Goexit") })
		}, "+task +immediate [task task] -task [immediate immediate] -immediate"},
	} {
		t.Run(name, func(t *testing.T) {
			onLoop(t, func(r *rig) {
				r.traceHooks()
				c.scenario(r)
				r.expect(c.want)
			})
		})
	}
}

func TestGoexitThatEndsTheLoopStillPairsAndDestroys(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.traceHooks()
		r.Hold()
		r.SetImmediate(runtime.Goexit)
		var loop sync.WaitGroup
		loop.Go(r.run)
		loop.Wait()
		r.expectTrace("+hold +immediate [immediate immediate] -immediate -hold")
	})
}

func TestHooksThatScheduleHearNothingOfIt(t *testing.T) {
	onLoop(t, func(r *rig) {
		victim, inHook := new(Timer), false
		meddle := func(res Resource) {
			if inHook {
				t.Error("a hook ran inside a hook")
			}
			inHook = true
			r.note(res.Kind)
			r.NextTick(func() { r.SetImmediate(idle) })
			r.post(idle)
			victim.Stop()
			inHook = false
		}
		r.Track(Hooks{Before: meddle, After: meddle, Destroy: meddle})
		victim = r.SetInterval(time.Hour, idle)
		r.SetTimeout(ms, idle)
		r.expect("timeout interval timeout timeout")
	})
}

func TestPanicInAHookIsLoggedAndCostsNothingElse(t *testing.T) {
	onLoop(t, func(r *rig) {
		crash := func(Resource) { panic("hook") }
		r.Track(Hooks{Init: crash, Before: crash, After: crash, Destroy: crash})
		r.SetImmediate(r.noting("ran"))
		r.expect("ran")
		for range 4 {
			r.expectLog("panic: hook")
		}
	})
}

func TestLaterHooksHearOnlyOfLaterResources(t *testing.T) {
	onLoop(t, func(r *rig) {
		r.Track(Hooks{})
		r.SetTimeout(ms, idle)
		r.traceHooks()
		r.SetImmediate(idle)
		r.expect("+immediate [immediate immediate] -immediate")
	})
}

func TestCurrentIsTheRunningResource(t *testing.T) {
	onLoop(t, func(r *rig) {
		var made, ran []uint64
		tracker := r.Track(Hooks{Init: func(res Resource) { made = append(made, res.ID) }})
		look := func() { ran = append(ran, tracker.Current()) }
		look()
		r.NextTick(look)
		r.spawn(context.Background(), func(task *Task) {
			look()
			_ = task.Sleep(ms)
			look()
		})
		r.run()
		if want := []uint64{0, made[0], made[1], made[1]}; !slices.Equal(ran, want) {
			t.Errorf("got %v, want %v", ran, want)
		}
	})
}

func TestAliveIsReadableWhileTheLoopIsBlocked(t *testing.T) {
	onLoop(t, func(r *rig) {
		tracker := r.Track(Hooks{})
		r.SetInterval(time.Hour, idle).Unref()
		NewFuture[int](r.Loop)
		_, file, line, _ := runtime.Caller(0)
		r.SetTimeout(time.Second, func() { r.SetImmediate(func() { time.Sleep(time.Minute) }) })
		var loop sync.WaitGroup
		loop.Go(r.run)
		time.Sleep(4 * time.Second)
		r.post(idle)

		r.expectAlive(tracker, "(interval) (future) immediate post")
		blocker := tracker.Alive()[2]
		if lines := strings.Split(blocker.String(), "\n"); len(lines) != 3 ||
			lines[0] != fmt.Sprintf("immediate %d, age 3s, triggered by %d, running, keeps the loop alive", blocker.ID, blocker.Trigger) ||
			lines[2] != fmt.Sprintf("\t\t%s:%d", file, line+1) {
			t.Errorf("the blocker is %v", blocker)
		}
		loop.Wait()
		r.expectAlive(tracker, "")
	})
}

func TestWhatIsOlderThanTheTrackingStillShows(t *testing.T) {
	onLoop(t, func(r *rig) {
		release := r.Hold()
		r.spawn(context.Background(), func(task *Task) { _ = task.Sleep(time.Hour) })
		tracker := r.Track(Hooks{})
		var loop sync.WaitGroup
		loop.Go(r.run)
		synctest.Wait()
		r.expectAlive(tracker, "untracked task")
		r.post(release)
		synctest.Wait()
		r.expectAlive(tracker, "task")
		loop.Wait()
	})
}

func TestRefusedPostLeavesNoResource(t *testing.T) {
	onLoopWith(t, Config{MaxPosted: 1}, func(r *rig) {
		tracker := r.Track(Hooks{})
		r.post(idle)
		r.expectErr(r.Post(idle), ErrQueueFull)
		r.expectAlive(tracker, "post")
		r.run()
		r.expectErr(r.Post(idle), ErrClosed)
	})
}

func TestFutureThatIsDroppedUnsettledIsDestroyed(t *testing.T) {
	onLoop(t, func(r *rig) {
		tracker := r.Track(Hooks{})
		NewFuture[int](r.Loop)
		runtime.GC()
		r.SetTimeout(time.Minute, func() { r.expectAlive(tracker, "timeout") })
		r.run()
	})
}

func TestUntrackedCallbacksAllocateNothing(t *testing.T) {
	l := mustNew(t, Config{})
	if allocs := testing.AllocsPerRun(100, func() {
		l.NextTick(idle)
		l.QueueMicrotask(idle)
		l.core.Settle()
	}); allocs > 0 {
		t.Errorf("they allocate %v times", allocs)
	}
}
