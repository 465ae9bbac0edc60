package server

// The primary numbers each Topics' messages, and marks those that pass while connections may be moving. Every worker
// logs those. A subscription leaves with the number that it has reached, and its new worker gives it what came after.
// With a broker it leaves with its position, and resumes from the history.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/topiclog"
	"github.com/rota/rota/scheduler"
)

// moveLogAge frees the log of topics that fall quiet after a move. Otherwise the first unmarked message does.
const moveLogAge = 10 * time.Minute

var errMissedMessages = errors.New("its new worker lacks messages that it has yet to get: more than MaxQueued was published meanwhile, or they precede that worker")

// workerTopics has a worker process's *Topics, by name.
var workerTopics sync.Map

type movedSubscription struct {
	topics, topic string
	seen          int64
	resumes       bool
	position      string // in place of seen, if it had a broker
}

// record needs the lock.
func (t *Topics) record(relayed bus.Message, topic string, message []byte) {
	if !relayed.Moving {
		t.moveLog.SkipTo(t.head.Number)
		return
	}
	limits := topiclog.Limits{Messages: math.MaxInt, Bytes: math.MaxInt, Age: moveLogAge, TotalBytes: max(t.cfg.MaxQueued, 2*len(relayed.Body))}
	t.moveLog.Add(topic, topiclog.Entry{Number: t.head.Number, Data: bytes.Clone(message)}, limits) // or it would keep a copy of the name alive
}

// save returns how far s has got, and whether another worker could go on from there.
func (s *subscription) save() (m movedSubscription, movable bool) {
	c := s.local.fanout
	t := c.topics
	m = movedSubscription{topics: t.cfg.Name, topic: s.local.topic, resumes: s.to.resumes()}
	if t.broker != nil {
		m.position = s.at.String()
		return m, s.at.Epoch != 0 && !s.skipped
	}
	if m.resumes && s.at.Epoch == 0 && !s.moved { // its start is on its way
		return m, false
	}
	var due *topicMessage // the first that it may not have had
	if s.lag != nil {
		if len(s.lag.replays) > 0 || s.lag.missed.Len() > 0 || s.skipped {
			return m, false
		}
		due = s.nextKept()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.next < len(c.round) {
		due = cmp.Or(due, c.current.message)
	}
	if c.queue.Len() > 0 {
		due = cmp.Or(due, c.queue.At(0).message)
	}
	seen := t.head.Number
	if due != nil {
		seen = max(due.Position.Number, 1) - 1
	}
	seen = max(seen, s.at.Number)
	m.seen = int64(seen)
	return m, seen >= t.moveLog.Read(m.topic, 0, 0).Dropped
}

// canMove is false while messages from before the move began wait to be delivered, as no other worker has kept those.
func (all subscriptions) canMove() bool {
	for _, s := range all {
		if _, movable := s.save(); !movable {
			return false
		}
	}
	return true
}

func (all subscriptions) save() (moved []movedSubscription) {
	for _, s := range all {
		m, _ := s.save()
		moved = append(moved, m)
	}
	return moved
}

// restore subscribes a connection that has moved, as one of the two subscribers, and has it sent what it has missed.
func (all *subscriptions) restore(moved []movedSubscription, loop *scheduler.Loop, plain, resuming subscriber) error {
	subscriberOf := func(m movedSubscription) subscriber {
		if m.resumes {
			return resuming
		}
		return plain
	}
	logged := map[*Topics][]movedSubscription{}
	for _, m := range moved {
		found, _ := workerTopics.Load(m.topics)
		switch topics, _ := found.(*Topics); {
		case topics == nil:
			all.clear()
			return fmt.Errorf("this release has no Topics with the Name %q", m.topics)
		case m.position != "" || topics.broker != nil: // if only one release has a broker, there is a gap
			all.join(topics, m.topic, cmp.Or(m.position, Position{}.String()), loop, subscriberOf(m))
		default:
			logged[topics] = append(logged[topics], m)
		}
	}
	for topics, moved := range logged {
		missed, err := all.rejoin(topics, moved, loop, subscriberOf)
		if err != nil {
			all.clear()
			return err
		}
		slices.SortFunc(missed, func(a, b addressed) int { return cmp.Compare(a.m.Position.Number, b.m.Position.Number) })
		for _, next := range missed {
			l := next.s.local.fanout.laggardOf(next.s)
			l.missed.Push(addressed{next.s, next.s.local.kept.share(next.m)})
		}
	}
	return nil
}

// share returns the topic's one copy of m. A reload moves all subscribers at once, and they have missed the same messages.
func (kept *keptTopic) share(m *topicMessage) *topicMessage {
	if earlier := kept.missed[m.Position.Number]; earlier != nil {
		return earlier
	}
	if kept.missed == nil {
		kept.missed = map[uint64]*topicMessage{}
	}
	kept.missed[m.Position.Number] = m
	return m
}

// rejoin is given the number that each subscription has reached, which may be ahead of this process.
func (all *subscriptions) rejoin(t *Topics, moved []movedSubscription, loop *scheduler.Loop, subscriberOf func(movedSubscription) subscriber) (missed []addressed, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range moved {
		s := t.join(loop, m.topic, subscriberOf(m))
		s.at.Number, s.moved = uint64(m.seen), true
		*all = append(*all, s)
		page := pageOf(t.head.Epoch, t.moveLog.Read(m.topic, s.at.Number, math.MaxInt))
		if s.at.Number < page.Dropped {
			return nil, errMissedMessages
		}
		if kept := s.local.kept; kept != nil { // so that the log's bound is also its own
			maps.DeleteFunc(kept.missed, func(number uint64, _ *topicMessage) bool { return number <= page.Dropped })
		}
		for _, e := range page.Messages {
			missed = append(missed, addressed{s, t.newMessage(Delivery{Topic: m.topic, Position: e.Position, Data: e.Data}, 0)})
		}
	}
	return missed, nil
}
