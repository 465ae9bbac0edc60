package cluster

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
)

// exchange is a cluster of two workers with a channel. It replies with the recipient's ID and the message.
type exchange struct {
	*fixture
	*Channel[any, any]
	handled chan string // each reply, as it is made
}

// newExchange's recipients first call before, unless that is nil. The caller starts it.
func newExchange(r *rig.Rig, cfg Config, limits ChannelConfig[any, any], before func(*scheduler.Task, any) error) *exchange {
	cfg.Workers = 2
	x := &exchange{fixture: newFixture(r, cfg), handled: make(chan string, 1024)}
	handle := func(t *scheduler.Task, id int, message any) (any, error) {
		if before != nil {
			if err := before(t, message); err != nil {
				return nil, err
			}
		}
		reply := fmt.Sprint(id, ":", message)
		x.handled <- reply
		return reply, nil
	}
	limits.Name = "test"
	limits.OnWorker = func(t *scheduler.Task, w *Worker, message any) (any, error) { return handle(t, w.ID(), message) }
	limits.OnPrimary = func(t *scheduler.Task, message any) (any, error) { return handle(t, ToPrimary, message) }
	var err error
	x.Channel, err = NewChannel(x.Cluster, limits)
	r.Must(err)
	return x
}

func startExchange(r *rig.Rig, limits ChannelConfig[any, any], before func(*scheduler.Task, any) error) *exchange {
	x := newExchange(r, Config{}, limits, before)
	r.Must(x.begin())
	return x
}

// onFirst runs fn as a task of worker 0.
func (x *exchange) onFirst(ctx context.Context, fn func(*scheduler.Task) error) <-chan error {
	result, loop := make(chan error, 1), x.workers[0].Loop()
	x.r.Must(loop.Post(func() {
		scheduler.Go(ctx, loop.Loop, func(t *scheduler.Task) (none struct{}, _ error) {
			result <- fn(t)
			return none, nil
		})
	}))
	return result
}

// requestTwice makes a request from a task and one from a goroutine, at once.
func (x *exchange) requestTwice(ctx context.Context, to int, message any) (expect func(want error)) {
	awaited := x.onFirst(ctx, func(t *scheduler.Task) error {
		_, err := x.Request(t, to, message)
		return err
	})
	blocked := inBackground(func() error {
		_, err := x.RequestBlocking(ctx, to, message)
		return err
	})
	return func(want error) {
		x.r.Helper()
		expectIs(x.r, rig.Receive(x.r, awaited), want)
		expectIs(x.r, rig.Receive(x.r, blocked), want)
	}
}

func (x *exchange) nextHandled(n int) (replies []string) {
	x.r.Helper()
	for range n {
		replies = append(replies, rig.Receive(x.r, x.handled))
	}
	return replies
}
