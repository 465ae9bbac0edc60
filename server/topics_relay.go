package server

// In process mode without a broker, every message goes through the primary to all workers, even to the
// publisher's own, which gives them one order. No process knows of another's subscribers.

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/topiclog"
)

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

// relay sends m to every process. pending counts its bytes meanwhile.
func (t *Topics) relay(uplink bus.Handler, m bus.Message, pending *atomic.Int64, done func(bus.Reply)) error {
	limit := bus.MaxBody
	if m.Keep != nil {
		limit -= topiclog.PageOverhead
	}
	if len(m.Body) > limit {
		return fmt.Errorf("%w: between processes the limit is %d bytes", ErrFrameTooLarge, limit)
	}
	cost := int64(len(m.Body) + messageCost)
	if pending.Add(cost)-cost >= int64(t.cfg.MaxQueued) {
		pending.Add(-cost)
		return t.errBehind()
	}
	m.Channel, m.To = t.channel(), bus.Everyone
	uplink(m, func(a bus.Reply) {
		pending.Add(-cost)
		done(a)
	})
	return nil
}

// receive answers once every fanout has the message in hand, so the publisher's bound is also their queues'.
func (t *Topics) receive(relayed bus.Message, done func(bus.Reply)) {
	position := Position{relayed.Epoch, uint64(relayed.Number)}
	if len(relayed.Body) == 0 { // this process has just joined
		t.mu.Lock()
		defer t.mu.Unlock()
		t.setHead(position)
		t.moveLog.SkipTo(position.Number)
		done(bus.Reply{})
		return
	}
	topic, message, err := topiclog.DecodeMessage(relayed.Body)
	if err != nil {
		done(bus.Reply{Problem: err.Error()})
		return
	}
	if !relayed.Quiet {
		t.countedMoving.Store(relayed.Moving)
		done(bus.Reply{Body: binary.AppendUvarint(nil, uint64(t.subscribersHere(topic)))})
		return
	}
	if t.broker != nil { // it comes from a release that has none
		done(bus.Reply{})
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
	t.setHead(Position{position.Epoch, position.Number - 1})
	t.head.Number++
	left.Store(int64(len(t.localTopics[topic])) + 1)
	t.record(relayed, topic, message)
	t.enqueue(Delivery{Topic: topic, Position: t.head, Data: message}, taken)
	taken()
}

// setHead needs the lock. It takes the primary's position, and gives it to the subscribers that were waiting for one.
func (t *Topics) setHead(p Position) {
	t.head, t.ownEpoch = Position{cmp.Or(p.Epoch, t.head.Epoch), p.Number}, false
	if t.askingEpoch && t.head.Epoch != 0 {
		t.askingEpoch = false
		for topic := range t.localTopics {
			t.enqueue(Delivery{Kind: DeliveryStart, Topic: topic, Position: t.head}, func() {})
		}
	}
}

// findEpoch needs the lock. The primary tells a process the epoch with the first message, and until then has to be asked.
func (t *Topics) findEpoch() {
	uplink := process.Self.Bus.Uplink()
	switch {
	case uplink == nil:
		t.useOwnEpoch()
	case t.head.Epoch == 0 && !t.askingEpoch:
		t.askingEpoch = true
		go t.readPrimary(uplink, "", Position{}, 0, func(page BrokerPage) { // in the primary it would answer under the lock
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.askingEpoch {
				t.setHead(Position{cmp.Or(page.Latest.Epoch, topiclog.NewEpoch()), max(page.Latest.Number, t.head.Number)})
				t.moveLog.SkipTo(t.head.Number)
			}
		})
	}
}

// readPrimary is [Broker.Read] of the primary's history. If the primary has ended, none is left.
func (t *Topics) readPrimary(uplink bus.Handler, topic string, after Position, maxBytes int, done func(BrokerPage)) {
	request := bus.Message{
		Channel: t.channel(), To: bus.Primary, Read: &bus.Read{MaxBytes: maxBytes},
		Epoch: after.Epoch, Number: int64(after.Number), Body: []byte(topic),
	}
	uplink(request, func(a bus.Reply) {
		if page, err := topiclog.DecodePage(a.Body); err == nil {
			done(pageOf(a.Epoch, page))
			return
		}
		t.mu.Lock()
		head := t.head
		t.mu.Unlock()
		done(BrokerPage{Latest: head, Dropped: head.Number})
	})
}
