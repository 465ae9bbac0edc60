package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/topiclog"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

// Publish queues a copy of message for those who subscribe to topic now or, in process mode or with a broker, when it
// reaches their process. All of them get messages in the same order. It never blocks. If a worker or the broker is
// too far behind, nobody gets the message, and the error matches [scheduler.ErrQueueFull]. While the broker is known to
// be down it matches [ErrBrokerUnavailable]. A message that the broker fails later goes to [TopicsConfig.OnLost].
func (t *Topics) Publish(topic string, message []byte) error { return t.publish(topic, message, nil) }

// PublishWait is Publish that awaits the message's position, which shows that it has been published.
// If task is cancelled, or the broker fails while it has the message, that may or may not be so.
func (t *Topics) PublishWait(task *scheduler.Task, topic string, message []byte) (Position, error) {
	if err := task.Err(); err != nil {
		return Position{}, err
	}
	published, settle := scheduler.NewFuture[Position](task.Loop())
	if err := t.publish(topic, message, settle); err != nil {
		return Position{}, err
	}
	return published.Await(task)
}

// PublishBlocking is [Topics.PublishWait] for a plain goroutine. It must never be called on a loop.
func (t *Topics) PublishBlocking(ctx context.Context, topic string, message []byte) (Position, error) {
	return blockOn(ctx, func(done func(Position, error)) error { return t.publish(topic, message, done) })
}

// blockOn waits for the result of start, which calls done once unless it fails.
func blockOn[T any](ctx context.Context, start func(done func(T, error)) error) (none T, _ error) {
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	var result T
	ended := make(chan error, 1)
	if err := start(func(value T, err error) { result = value; ended <- err }); err != nil {
		return none, err
	}
	select {
	case err := <-ended:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// publish calls done once, on any goroutine, unless it fails. done may be nil.
func (t *Topics) publish(topic string, message []byte, done func(Position, error)) error {
	err := t.submit(topic, message, done)
	switch {
	case err == nil:
		t.meter.Published.Add(1)
	case errors.Is(err, ErrBrokerUnavailable):
		t.meter.Refuse(metrics.PublishBrokerDown)
	case errors.Is(err, ErrFrameTooLarge):
		t.meter.Refuse(metrics.PublishTooLarge)
	default:
		t.meter.Refuse(metrics.PublishQueueFull)
	}
	return err
}

// submit gives the message to whoever numbers it: the broker, the primary or this process.
func (t *Topics) submit(topic string, message []byte, done func(Position, error)) error {
	if t.broker != nil {
		return t.broker.outbox.add(topic, message, done)
	}
	if done == nil {
		done = func(Position, error) {}
	}
	if uplink := process.Self.Bus.Uplink(); uplink != nil {
		m := bus.Message{Quiet: true, Numbered: true, Keep: t.keep, Body: topiclog.EncodeMessage(topic, message)}
		return t.relay(uplink, m, &t.relayed, func(a bus.Reply) {
			if a.Problem != "" {
				t.meter.Lost.Add(1)
				done(Position{}, fmt.Errorf("the primary did not confirm the message: %s", a.Problem))
				return
			}
			done(Position{a.Epoch, uint64(a.Number)}, nil)
		})
	}
	position, err := t.publishHere(topic, bytes.Clone(message))
	if err == nil {
		done(position, nil)
	}
	return err
}

func (t *Topics) publishHere(topic string, message []byte) (Position, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.behind(topic) {
		return Position{}, t.errBehind()
	}
	t.useOwnEpoch()
	t.head.Number++
	if t.keep != nil {
		t.history.Add(topic, topiclog.Entry{Number: t.head.Number, Data: message}, *t.keep)
	}
	t.enqueue(Delivery{Topic: topic, Position: t.head, Data: message}, func() {})
	return t.head, nil
}

// useOwnEpoch needs the lock. It is for a process that has no primary, or has lost it.
func (t *Topics) useOwnEpoch() {
	if !t.ownEpoch {
		t.setHead(Position{topiclog.NewEpoch(), t.head.Number})
		t.history.SkipTo(t.head.Number)
		t.ownEpoch = true
	}
}

func (t *Topics) errBehind() error {
	return fmt.Errorf("%w: a worker has %d bytes of messages to deliver", scheduler.ErrQueueFull, t.cfg.MaxQueued)
}
