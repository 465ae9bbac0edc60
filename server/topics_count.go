package server

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/topiclog"
	"github.com/rota/rota/scheduler"
)

// countTimeout bounds the wait for a process that is frozen. One that is only busy answers apart from its loop.
const countTimeout = 10 * time.Second

// recountDelay is ample for one connection to move.
const recountDelay = 250 * time.Millisecond

var errCountTimeout = fmt.Errorf("a worker process did not count its subscribers: %w", context.DeadlineExceeded)

// Subscribers awaits the number of connections that subscribe to topic, in all processes: 0 means that nobody is there.
// With a broker, each process of another instance counts as one, however many subscribers it has.
func (t *Topics) Subscribers(task *scheduler.Task, topic string) (int, error) {
	if process.Self.Bus.Uplink() == nil && t.broker == nil {
		return t.subscribersHere(topic), nil
	}
	counted, settle := scheduler.NewFuture[int](task.Loop())
	if err := t.count(topic, settle); err != nil {
		return 0, err
	}
	defer task.Loop().SetTimeout(countTimeout, func() { settle(0, errCountTimeout) }).Stop()
	return counted.Await(task)
}

// SubscribersBlocking is [Topics.Subscribers] for a plain goroutine. It must never be called on a loop.
func (t *Topics) SubscribersBlocking(ctx context.Context, topic string) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, countTimeout, errCountTimeout)
	defer cancel()
	return blockOn(ctx, func(done func(int, error)) error { return t.count(topic, done) })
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
func (t *Topics) count(topic string, done func(int, error)) error {
	return t.countOnce(topic, func(n int, err error) {
		if n > 0 || err != nil || !t.countedMoving.Load() {
			done(n, err)
			return
		}
		time.AfterFunc(recountDelay, func() {
			if t.countOnce(topic, done) != nil {
				done(0, nil)
			}
		})
	})
}

func (t *Topics) countOnce(topic string, done func(int, error)) error {
	// finish is given the subscribers of this instance, and how many of its processes have any.
	finish := func(subscribers, processes int) {
		if t.broker == nil {
			done(subscribers, nil)
			return
		}
		t.broker.countWatchers(topic, func(watchers int, err error) { done(subscribers+max(watchers-processes, 0), err) })
	}
	finishAlone := func() {
		n := t.subscribersHere(topic)
		finish(n, min(n, 1))
	}
	uplink := process.Self.Bus.Uplink()
	if uplink == nil {
		finishAlone()
		return nil
	}
	return t.relay(uplink, bus.Message{Body: topiclog.EncodeMessage(topic, nil)}, &t.counting, func(a bus.Reply) {
		if a.Absent { // the primary has ended, and from now on Publish reaches only this process
			finishAlone()
			return
		}
		subscribers, processes := 0, 0
		for n, size := binary.Uvarint(a.Body); size > 0; n, size = binary.Uvarint(a.Body) {
			subscribers, processes, a.Body = subscribers+int(n), processes+min(int(n), 1), a.Body[size:]
		}
		finish(subscribers, processes)
	})
}
