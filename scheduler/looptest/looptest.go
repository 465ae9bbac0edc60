// Package looptest fails a test that leaks a timer, a connection, a permit, an unsettled future or any other
// of a loop's resources, or that lets a future fail unobserved. Each report says where the resource was made.
//
// [Run] is for a loop of the test's own:
//
//	looptest.Run(t, loop, func(task *scheduler.Task) error { return poll(task) })
//
// [Watch] is for one that something else runs, such as a server's worker:
//
//	cfg.OnStart = func(_ *scheduler.Task, w *cluster.Worker) error {
//		looptest.Watch(t, w.Loop())
//		return nil
//	}
//
// What Rota keeps for its own use is never reported.
package looptest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const (
	// grace is for what is about to end by itself, such as a connection whose peer has just closed.
	grace     = time.Second
	lookEvery = 5 * time.Millisecond
	// stopPatience is for a cancelled loop, which waits for its tasks and offloaded calls.
	stopPatience = 10 * time.Second
)

var errLoopDied = errors.New("a callback called runtime.Goexit outside a task")

// Loop is a [*scheduler.Loop] or a *reactor.Loop.
type Loop interface {
	Track(scheduler.Hooks) *scheduler.Tracker
	Run(context.Context) error
}

// Watch fails t, when it ends, for each resource made from now on that is still alive a second later, or that
// a stop of the loop had to end. It is loop-only, or for before the loop runs, and neither runs nor stops it.
func Watch(t testing.TB, loop Loop) {
	t.Helper()
	watch(t, loop.Track(scheduler.Hooks{}))
}

func watch(t testing.TB, tracker *scheduler.Tracker) {
	t.Helper()
	resources := tasks.Core(seam.Open(tracker).Loop).Resources()
	if first := resources.Audit(); !first {
		return
	}
	t.Cleanup(func() {
		t.Helper()
		leaks := resources.Leaks()
		for deadline := time.Now().Add(grace); len(leaks) > 0 && time.Now().Before(deadline); leaks = resources.Leaks() {
			time.Sleep(lookEvery)
		}
		for _, leak := range leaks {
			leak.KeepsAlive = false // which says nothing of a loop that has ended
			t.Errorf("leak: %s: %v", leak.Fault, scheduler.Resource(leak.Info))
		}
	})
}

// Run is [Watch] that also runs loop, with body as a task. An error from body fails t. Once body
// has returned, the loop has a second to end by itself and is then stopped, so a leak cannot hang the test.
func Run(t testing.TB, loop Loop, body func(*scheduler.Task) error) {
	t.Helper()
	tracker := loop.Track(scheduler.Hooks{})
	watch(t, tracker)
	returned := make(chan struct{})
	scheduler.Go(context.Background(), seam.Open(tracker).Loop, func(task *scheduler.Task) (struct{}, error) {
		return struct{}{}, body(task)
	}).OnSettled(func(_ struct{}, err error) {
		defer close(returned)
		if err != nil {
			t.Errorf("the test's task failed: %v", err)
		}
	})

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	ended, result := make(chan struct{}), errLoopDied
	go func() {
		defer close(ended)
		result = loop.Run(ctx)
	}()
	select {
	case <-ended:
	case <-returned:
	}
	if !closesWithin(grace, ended) {
		if alive := tracker.Alive(); len(alive) > 0 && alive[0].Kind == tracking.Untracked.String() {
			t.Errorf("leak: %v; to see what it is, call Watch first", alive[0])
		}
		stop()
	}
	if !closesWithin(stopPatience, ended) {
		t.Errorf("the loop was cancelled %v ago, and has not ended:\n%v", stopPatience, tracker)
	} else if result != nil && !errors.Is(result, context.Canceled) {
		t.Errorf("run the loop: %v", result)
	}
}

func closesWithin(patience time.Duration, signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-time.After(patience):
		return false
	}
}
