package server

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/scheduler"
)

const (
	// batchMessages and batchBytes bound one Append.
	batchMessages = 256
	batchBytes    = 1 << 20
	// probeTime is how long a broker that is down is probed after the last attempt to publish.
	probeTime = time.Minute
)

// brokerOutbox sends a process's messages to the broker, a batch at a time, which keeps them in order.
// Nothing is sent twice. After a failure it refuses messages until the broker answers a probe.
type brokerOutbox struct {
	client *brokerClient

	mu       sync.Mutex
	queue    list.Ring[outgoing]
	queued   int // with the batch that is under way
	sending  bool
	down     error
	wantedAt time.Time
}

// outgoing is a message, or else a place in the queue that somebody waits for.
type outgoing struct {
	topic   string
	data    []byte
	done    func(Position, error) // nil for Publish
	flushed func()
}

func (o outgoing) cost() int { return len(o.topic) + len(o.data) + 2*messageCost }

func (o *brokerOutbox) add(topic string, message []byte, done func(Position, error)) error {
	if len(topic)+len(message) > bus.MaxBody {
		return fmt.Errorf("%w: with a broker the limit is %d bytes", ErrFrameTooLarge, bus.MaxBody)
	}
	next, limit := outgoing{topic: topic, data: bytes.Clone(message), done: done}, o.client.topics.cfg.MaxQueued
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.down != nil:
		o.wantedAt = time.Now()
		return o.down
	case o.queued >= limit:
		return fmt.Errorf("%w: %d bytes of messages are waiting for the broker", scheduler.ErrQueueFull, limit)
	}
	o.queue.Push(next)
	o.queued += next.cost()
	if !o.sending {
		o.sending = true
		process.Self.Outboxes.Add(o)
		go o.send()
	}
	return nil
}

// Flush is [bus.Outbox.Flush].
func (o *brokerOutbox) Flush(done func()) {
	o.mu.Lock()
	sending := o.sending
	if sending {
		o.queue.Push(outgoing{flushed: done})
	}
	o.mu.Unlock()
	if !sending {
		done()
	}
}

func (o *brokerOutbox) send() {
	for batch := o.nextBatch(); batch != nil; batch = o.nextBatch() {
		positions, err := o.append(batch)
		o.finish(batch, positions, err)
	}
}

func (o *brokerOutbox) nextBatch() (batch []outgoing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for size := 0; o.queue.Len() > 0 && len(batch) < batchMessages && size < batchBytes; {
		size += o.queue.At(0).cost()
		batch = append(batch, o.queue.Pop())
	}
	if batch == nil {
		o.sending = false
		process.Self.Outboxes.Remove(o)
	}
	return batch
}

// append returns the messages of batch with their positions. It first waits for any
// feed of their topics to open, so that one who subscribes and then publishes gets that message.
func (o *brokerOutbox) append(batch []outgoing) (messages []BrokerMessage, _ error) {
	b, t := o.client, o.client.topics
	var opening []chan struct{}
	t.mu.Lock()
	for _, next := range batch {
		if next.flushed != nil {
			continue
		}
		messages = append(messages, BrokerMessage{Topic: b.prefix + next.topic, Data: next.data})
		if f := b.feeds[next.topic]; f != nil && f.head.Epoch == 0 {
			opening = append(opening, f.opened)
		}
	}
	t.mu.Unlock()
	if messages == nil {
		return nil, nil
	}
	return messages, b.call(func(ctx context.Context, broker Broker) error {
		for _, opened := range opening {
			select {
			case <-opened:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return broker.Append(ctx, messages, t.cfg.History)
	})
}

// finish reports a batch's result. A failure is also that of all that is queued, which must not overtake the batch.
func (o *brokerOutbox) finish(batch []outgoing, messages []BrokerMessage, err error) {
	o.mu.Lock()
	if err != nil {
		for o.queue.Len() > 0 {
			batch = append(batch, o.queue.Pop())
		}
		o.down, o.wantedAt = err, time.Now()
		time.AfterFunc(brokerRetry, o.probe)
	}
	for _, next := range batch {
		if next.flushed == nil {
			o.queued -= next.cost()
		}
	}
	o.mu.Unlock()

	if err != nil {
		o.reportLoss(batch, err)
	}
	for _, next := range batch {
		var position Position
		if next.flushed != nil {
			next.flushed()
		} else if err == nil {
			position, messages = messages[0].Position, messages[1:]
		} else {
			o.client.topics.meter.Lost.Add(1)
		}
		if next.done != nil {
			next.done(position, err)
		}
	}
}

// reportLoss is for the messages whose publishers are not waiting.
func (o *brokerOutbox) reportLoss(batch []outgoing, err error) {
	lost, onLost := 0, o.client.topics.cfg.OnLost
	for _, next := range batch {
		switch {
		case next.done != nil || next.flushed != nil:
		case onLost != nil:
			onLost(next.topic, next.data, err)
		default:
			lost++
		}
	}
	if lost > 0 {
		o.client.logger().Error("published messages may have been lost", "messages", lost, "error", err)
	}
}

// probe ends the refusals when the broker answers. It also does once nobody is publishing, and leaves the next message to find out.
func (o *brokerOutbox) probe() {
	err := o.client.call(func(ctx context.Context, broker Broker) error {
		// A read creates its topic, so a broker that is full or read-only refuses it too.
		_, err := broker.Read(ctx, o.client.prefix, Position{}, 0, o.client.topics.cfg.History)
		return err
	})
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.wantedAt) > probeTime {
		err = nil
	}
	o.down = err
	if err != nil {
		time.AfterFunc(brokerRetry, o.probe)
	}
}
