package cluster

// Package bus has the tests with worker processes.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

type channelLimits = ChannelConfig[any, any]

func TestRequestIsAnsweredByItsRecipient(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		x := startExchange(r, channelLimits{}, nil)
		for _, to := range []int{0, 1, ToPrimary} {
			var awaited any
			r.Must(rig.Receive(r, x.onFirst(x.ctx, func(t *scheduler.Task) (err error) {
				awaited, err = x.Request(t, to, "a")
				return err
			})))
			blocked, err := x.RequestBlocking(x.ctx, to, "b")
			r.Must(err)
			expectEqual[any](r, []any{awaited, blocked}, fmt.Sprint(to, ":a"), fmt.Sprint(to, ":b"))
		}
	})
}

func TestMessagesAreHandledOneAtATimeInOrder(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		x := startExchange(r, channelLimits{}, func(t *scheduler.Task, message any) error {
			return t.Sleep(time.Duration(3-message.(float64)) * time.Millisecond) // or the later would overtake
		})
		r.Must(rig.Receive(r, x.onFirst(x.ctx, func(t *scheduler.Task) error {
			return errors.Join(x.Send(t, 1, 0), x.Broadcast(t, 1))
		})))
		r.Must(errors.Join(x.BroadcastBlocking(x.ctx, 2), x.SendBlocking(x.ctx, 1, 3)))
		r.Must(x.shutDown()) // which waits for them
		got := x.nextHandled(len(x.handled))
		slices.SortStableFunc(got, func(a, b string) int { return int(a[0]) - int(b[0]) })
		expectEqual(r, got, "0:1", "0:2", "1:0", "1:1", "1:2", "1:3")
	})
}

func TestHooksSendMessagesButAStoppedWorkerTakesNone(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var x *exchange
		x = newExchange(r, Config{
			OnStart: func(t *scheduler.Task, w *Worker) error { return x.Send(t, 1-w.ID(), "hello") },
			OnStop: func(t *scheduler.Task, w *Worker) error {
				_, err := x.Request(t, w.ID(), "too late")
				expectIs(r, err, ErrNoRecipient)
				return x.Send(t, ToPrimary, w.ID())
			},
		}, channelLimits{}, nil)
		expectIs(r, x.SendBlocking(x.ctx, 0, "too early"), errNotStarted)
		r.Must(x.begin())
		expectEqual(r, slices.Sorted(slices.Values(x.nextHandled(2))), "0:hello", "1:hello")
		r.Must(x.shutDown())
		expectEqual(r, slices.Sorted(slices.Values(x.nextHandled(len(x.handled)))), "-1:0", "-1:1")
		expectIs(r, x.BroadcastBlocking(context.Background(), "too late"), ErrNoRecipient)
	})
}

func TestHandlersFailureCostsOnlyItsMessage(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		x := startExchange(r, channelLimits{MaxQueued: 1}, func(_ *scheduler.Task, message any) error {
			switch message {
			case "panic":
				panic("a panic")
			case "Goexit":
				runtime.Goexit()
			case "boom":
				return errBoom
			}
			return nil
		})
		for _, message := range []string{"panic", "Goexit", "boom"} {
			_, err := x.RequestBlocking(x.ctx, 1, message)
			expectMention(r, err, `channel "test"`, message)
		}
		if log := r.Logged(); strings.Count(log, "a panic") != 1 || strings.Contains(log, "boom") {
			r.Error("a panic should be logged once, and an error that was returned not at all")
		}
		r.Must(x.SendBlocking(x.ctx, 1, "boom"))
		r.AwaitLog("boom")
		x.requestTwice(x.ctx, 1, "fine")(nil)
	})
}

func TestRequestThatWasGivenUpIsStillHandled(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		x := startExchange(r, channelLimits{}, nil)
		release, begun := x.stall(1), time.Now()
		ctx, cancel := context.WithCancelCause(x.ctx)
		timedOut, cancelled := x.requestTwice(x.ctx, 1, "a"), x.requestTwice(ctx, 1, "a")
		time.Sleep(time.Second)
		cancel(errBoom)
		cancelled(errBoom)
		timedOut(context.DeadlineExceeded)
		expectEqual(r, []time.Duration{time.Since(begun).Round(time.Second)}, 10*time.Second)
		release()
		expectEqual(r, x.nextHandled(4), "1:a", "1:a", "1:a", "1:a")
	})
}

func TestSendersWaitForAStuckRecipientAndThenFail(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		x := startExchange(r, channelLimits{MaxQueued: 2 * lightestMessage}, nil)
		release := x.stall(1)
		r.Must(errors.Join(x.SendBlocking(x.ctx, 1, "a"), x.SendBlocking(x.ctx, 1, "b")))
		x.requestTwice(x.ctx, 1, "refused")(semaphore.ErrRefused)
		ctx, cancel := context.WithTimeout(x.ctx, time.Second)
		defer cancel()
		x.requestTwice(ctx, 1, "cancelled")(context.DeadlineExceeded)

		waiting := x.onFirst(x.ctx, func(t *scheduler.Task) error { return x.Send(t, 1, "c") })
		if settle(r); len(waiting) > 0 {
			r.Fatal("a sender did not wait")
		}
		release()
		r.Must(rig.Receive(r, waiting))
		r.Must(x.shutDown())
		expectEqual(r, x.nextHandled(len(x.handled)), "1:a", "1:b", "1:c")
	})
}

func TestMessageThatCannotTravelIsRefused(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		x := startExchange(r, channelLimits{}, nil)
		x.requestTwice(x.ctx, 2, "a")(ErrNoRecipient)
		x.requestTwice(x.ctx, -2, "a")(ErrNoRecipient)
		x.requestTwice(x.ctx, 1, strings.Repeat("a", maxMessage))(ErrMessageTooLarge)
		if _, ok := errors.AsType[*json.UnsupportedTypeError](x.BroadcastBlocking(x.ctx, func() {})); !ok {
			r.Error("a function was not refused as such")
		}
		r.Must(x.shutDown())
		expectEqual(r, x.nextHandled(len(x.handled)))
	})
}

func TestReplyThatCannotTravelAndAMissingHandlerAreErrors(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f := newFixture(r, Config{Workers: 1})
		replies := []any{strings.Repeat("a", maxMessage), func() {}}
		ch, err := NewChannel(f.Cluster, ChannelConfig[int, any]{
			Name: "replies", OnPrimary: func(_ *scheduler.Task, i int) (any, error) { return replies[i], nil },
		})
		r.Must(err)
		r.Must(f.begin())
		for i, want := range []string{"too large", "unsupported type"} {
			_, err := ch.RequestBlocking(f.ctx, ToPrimary, i)
			expectMention(r, err, want)
		}
		expectIs(r, ch.SendBlocking(f.ctx, 0, 0), ErrNoRecipient)
		expectIs(r, ch.BroadcastBlocking(f.ctx, 0), ErrNoRecipient)
	})
}

func TestStopGivesUpOnAMessageHandlerThatNeverReturns(t *testing.T) {
	for _, to := range []int{0, ToPrimary} {
		simulated(t, func(r *rig.Rig) {
			x := startExchange(r, channelLimits{}, func(t *scheduler.Task, _ any) error { return t.Sleep(time.Hour) })
			r.Must(errors.Join(x.SendBlocking(x.ctx, to, "a"), x.SendBlocking(x.ctx, to, "b")))
			expectIs(r, x.shutDown(), ErrDrainTimeout)
		})
	}
}

func TestBadChannelConfigIsExplained(t *testing.T) {
	c := New(Config{})
	_, err := NewChannel(c, channelLimits{MaxQueued: -1, Timeout: -1})
	expectMention(t, err, "Name", "OnWorker", "MaxQueued", "Timeout")

	good := channelLimits{Name: "twice", OnPrimary: func(*scheduler.Task, any) (any, error) { return nil, nil }}
	_, err = NewChannel(c, good)
	expectIs(t, err, nil)
	_, err = NewChannel(c, good)
	expectMention(t, err, `"twice"`, "Name")
}
