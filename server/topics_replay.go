package server

// A subscription that resumes starts behind. It reads the history a page at a time, as its connection has room, until it
// reaches the messages that its loop has kept for it meanwhile. Positions remove the overlap.

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/topiclog"
)

// pageBytes is how much of a history is read at once.
const pageBytes = 64 << 10

// replay belongs to the loop.
type replay struct {
	s          *subscription
	fromOldest bool     // and it has had no page yet
	until      Position // the loop keeps the messages after this
	outrun     bool     // it has dropped some of them, so the history must be read further
	complete   bool     // the last page has reached until
	cancel     func()   // of the read that is under way, or nil
	retryAt    time.Duration
}

func (l *laggard) replayFrom(s *subscription, after string) {
	s.at = parsePosition(after)
	l.replays = append(l.replays, &replay{s: s, fromOldest: after == FromOldest})
	l.wake()
}

func (l *laggard) replayOf(s *subscription) *replay {
	for _, r := range l.replays {
		if r.s == s {
			return r
		}
	}
	return nil
}

func (r *replay) end() {
	if r.cancel != nil {
		r.cancel()
		r.cancel = nil
	}
	l := r.s.lag
	l.replays = slices.DeleteFunc(l.replays, func(other *replay) bool { return other == r })
}

// readOn follows the sending of all that has been read. A connection reads one page at a time, which bounds what it holds.
func (l *laggard) readOn() {
	for len(l.replays) > 0 {
		r := l.replays[0]
		if r.cancel != nil || l.fanout.core.Now() < r.retryAt {
			return
		}
		if !r.complete || r.outrun {
			r.read()
		}
		if !r.complete {
			return
		}
		r.end()
	}
}

func (r *replay) read() {
	s, c := r.s, r.s.local.fanout
	t := c.topics
	t.mu.Lock()
	s.after, r.until = t.serial, t.headOf(s.local.topic)
	t.mu.Unlock()
	r.outrun, r.complete = false, r.until.Epoch != 0 && r.until == s.at
	if r.until.Epoch == 0 || r.complete {
		return
	}
	r.cancel = t.readHistory(s.local.topic, s.at, func(page BrokerPage, err error) {
		c.core.Deliver(seam.Func(func() { r.arrived(page, err) }))
	})
}

func (r *replay) arrived(page BrokerPage, err error) {
	if r.cancel == nil {
		return
	}
	s, l := r.s, r.s.lag
	t := l.fanout.topics
	r.cancel = nil
	l.wake()
	if err != nil || page.Latest.Epoch != r.until.Epoch { // in which case this process has yet to learn of the new one
		if err == nil && t.broker != nil {
			t.broker.resyncTopic(s.local.topic)
		}
		r.retryAt = l.fanout.core.Now() + brokerRetry
		return
	}
	reached, sameEpoch := s.at, s.at.Epoch == page.Latest.Epoch
	tell := func(kind DeliveryKind, number uint64) {
		reached = Position{page.Latest.Epoch, number}
		l.missed.Push(addressed{s, s.notice(kind, reached)})
	}
	switch {
	case r.fromOldest:
		tell(DeliveryStart, page.Dropped)
	case s.at.Epoch == 0 || sameEpoch && s.at.Number > page.Latest.Number: // nothing says what such a client has had
		tell(DeliveryGap, page.Latest.Number)
		page.Messages = nil
	case !sameEpoch || s.at.Number < page.Dropped:
		tell(DeliveryGap, page.Dropped)
	}
	for _, m := range page.Messages {
		reached = m.Position
		l.missed.Push(addressed{s, t.newMessage(Delivery{Topic: s.local.topic, Position: m.Position, Data: m.Data}, 0)})
	}
	r.fromOldest, r.complete = false, len(page.Messages) == 0 || reached.Number >= r.until.Number
}

// readHistory is [Broker.Read], of whichever history t has. It calls done once, on any goroutine, unless it is cancelled in time.
func (t *Topics) readHistory(topic string, after Position, done func(BrokerPage, error)) (cancel func()) {
	if t.broker != nil {
		return t.broker.readPage(topic, after, done)
	}
	if uplink := process.Self.Bus.Uplink(); uplink != nil {
		t.readPrimary(uplink, topic, after, pageBytes, func(page BrokerPage) { done(page, nil) })
		return func() {}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.useOwnEpoch()
	if after.Epoch != t.head.Epoch {
		after.Number = 0
	}
	done(pageOf(t.head.Epoch, t.history.Read(topic, after.Number, pageBytes)), nil)
	return func() {}
}

func pageOf(epoch uint64, from topiclog.Page) BrokerPage {
	page := BrokerPage{Latest: Position{epoch, from.Latest}, Dropped: from.Dropped}
	for _, e := range from.Entries {
		page.Messages = append(page.Messages, BrokerMessage{Position: Position{epoch, e.Number}, Data: e.Data})
	}
	return page
}
