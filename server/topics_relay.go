package server

// In process mode every message goes through the primary to all workers, even to the
// publisher's own, which gives them one order. No process knows of another's subscribers.

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// countTimeout bounds the wait for a process that is frozen. One that is only busy answers apart from its loop.
const countTimeout = 10 * time.Second

// recountDelay is ample for one connection to move.
const recountDelay = 250 * time.Millisecond

var errCountTimeout = fmt.Errorf("a worker process did not count its subscribers: %w", context.DeadlineExceeded)

func (t *Topics) channel() string { return fmt.Sprintf("topics/%q", t.cfg.Name) }

// register needs the lock. It has messages reach the subscribers of a second server in the primary. Unlike a worker, a
// primary is not known for one when its Topics are made, and any other process must be free to repeat and drop them.
func (t *Topics) register() {
	switch wanted := len(t.fanouts) > 0; {
	case wanted && !t.registered:
		t.registered = process.Self.Bus.Register(t.channel(), t.receive) // in a worker it is there already
	case !wanted && t.registered:
		process.Self.Bus.Unregister(t.channel())
		t.registered = false
	}
}

// relay asks for a count unless quiet. A message's body is the topic's length, the topic and the message.
func (t *Topics) relay(uplink bus.Handler, topic string, message []byte, quiet bool, done func(bus.Reply)) error {
	body := append(append(binary.AppendUvarint(nil, uint64(len(topic))), topic...), message...)
	if len(body) > bus.MaxBody {
		return fmt.Errorf("%w: between processes the limit is %d bytes", ErrFrameTooLarge, bus.MaxBody)
	}
	cost, pending := int64(len(body)+messageCost), &t.counting
	if quiet {
		pending = &t.relayed
	}
	if pending.Add(cost)-cost >= int64(t.cfg.MaxQueued) {
		pending.Add(-cost)
		return t.errBehind()
	}
	uplink(bus.Message{Channel: t.channel(), To: bus.Everyone, Quiet: quiet, Numbered: quiet, Body: body}, func(a bus.Reply) {
		pending.Add(-cost)
		done(a)
	})
	return nil
}

// receive answers once every fanout has the message in hand, so the publisher's bound is also their queues'.
func (t *Topics) receive(relayed bus.Message, done func(bus.Reply)) {
	if len(relayed.Body) == 0 { // this process has just joined
		t.mu.Lock()
		defer t.mu.Unlock()
		t.log.SkipTo(relayed.Number)
		done(bus.Reply{})
		return
	}
	length, size := binary.Uvarint(relayed.Body)
	if size <= 0 || length > uint64(len(relayed.Body)-size) {
		done(bus.Reply{Problem: "a malformed message"})
		return
	}
	topic, message := string(relayed.Body[size:][:length]), relayed.Body[size:][length:]
	if !relayed.Quiet {
		t.countedMoving.Store(relayed.Moving)
		done(bus.Reply{Body: binary.AppendUvarint(nil, uint64(t.subscribersHere(topic)))})
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var left atomic.Int64
	taken := func() {
		if left.Add(-1) == 0 {
			done(bus.Reply{})
		}
	}
	left.Store(int64(len(t.localTopics[topic])) + 1)
	t.record(relayed, topic, message)
	t.enqueue(topic, message, relayed.Number, taken)
	taken()
}

func (t *Topics) subscribersHere(topic string) (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.localTopics[topic] {
		n += a.size
	}
	return n
}

// count calls done once, on any goroutine, unless it fails. No process counts a
// subscriber that is between two of them, so during a move it does not trust a first 0.
func (t *Topics) count(topic string, done func(int)) error {
	return t.countOnce(topic, func(n int) {
		if n > 0 || !t.countedMoving.Load() {
			done(n)
			return
		}
		time.AfterFunc(recountDelay, func() {
			if t.countOnce(topic, done) != nil {
				done(0)
			}
		})
	})
}

func (t *Topics) countOnce(topic string, done func(int)) error {
	uplink := process.Self.Bus.Uplink()
	if uplink == nil {
		done(t.subscribersHere(topic))
		return nil
	}
	return t.relay(uplink, topic, nil, false, func(a bus.Reply) {
		sum := 0
		if a.Absent { // the primary has ended, and from now on Publish reaches only this process
			sum = t.subscribersHere(topic)
		}
		for n, size := binary.Uvarint(a.Body); size > 0; n, size = binary.Uvarint(a.Body) {
			sum, a.Body = sum+int(n), a.Body[size:]
		}
		done(sum)
	})
}

// Subscribers awaits the number of connections that subscribe to topic, in all processes: 0 means that nobody is there.
func (t *Topics) Subscribers(task *scheduler.Task, topic string) (int, error) {
	if process.Self.Bus.Uplink() == nil {
		return t.subscribersHere(topic), nil
	}
	loop := task.Loop()
	counted, settle := scheduler.NewFuture[int](loop)
	if err := t.count(topic, func(n int) { tasks.Core(loop).Deliver(seam.Func(func() { settle(n, nil) })) }); err != nil {
		return 0, err
	}
	defer loop.SetTimeout(countTimeout, func() { settle(0, errCountTimeout) }).Stop()
	return counted.Await(task)
}

// SubscribersBlocking is [Topics.Subscribers] for a plain goroutine. It must never be called on a loop.
func (t *Topics) SubscribersBlocking(ctx context.Context, topic string) (int, error) {
	counted := make(chan int, 1)
	if err := t.count(topic, func(n int) { counted <- n }); err != nil {
		return 0, err
	}
	select {
	case n := <-counted:
		return n, nil
	case <-time.After(countTimeout):
		return 0, errCountTimeout
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}
