package server

// The primary numbers each Topics' messages, and marks those that pass while connections may be moving. Every worker
// logs those. A subscription leaves with the number that it has reached, and its new worker gives it what came after.

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/topiclog"
)

// logLife frees the log of topics that fall quiet after a move. Otherwise the first unmarked message does.
const logLife = time.Minute

var errMissedMessages = errors.New("more than MaxQueued was published to its topics while it was on its way")

// workerTopics has a worker process's *Topics, by name.
var workerTopics sync.Map

type movedSubscription struct {
	topics, topic string
	seen          int64
}

// record needs the lock.
func (t *Topics) record(relayed bus.Message, topic string, message []byte) {
	if !relayed.Moving {
		t.log.SkipTo(relayed.Number)
		return
	}
	t.log.Add(topiclog.Entry{Number: relayed.Number, Topic: topic, Data: message}, t.cfg.MaxQueued)
	if t.logExpiry != nil {
		t.logExpiry.Reset(logLife)
		return
	}
	t.logExpiry = time.AfterFunc(logLife, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.log.SkipTo(t.log.Latest())
	})
}

// position returns the number up to which s has had its messages, and whether the log has the rest.
func (s *subscription) position() (seen int64, logged bool) {
	f := s.local.fanout
	t := f.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case len(f.round) > 0:
		seen = f.current.number - 1
	case f.queue.Len() > 0:
		seen = f.queue.At(0).number - 1
	default:
		seen = t.log.Latest()
	}
	seen = max(seen, s.seen)
	return seen, t.log.Covers(seen)
}

// canMove is false while messages from before the move began wait to be delivered, as no other worker has kept those.
func (all subscriptions) canMove() bool {
	for _, s := range all {
		if _, logged := s.position(); !logged {
			return false
		}
	}
	return true
}

func (all subscriptions) save() (moved []movedSubscription) {
	for _, s := range all {
		seen, _ := s.position()
		moved = append(moved, movedSubscription{s.local.fanout.topics.cfg.Name, s.local.topic, seen})
	}
	return moved
}

// restore subscribes a connection that has moved, and delivers what it has missed.
func (all *subscriptions) restore(moved []movedSubscription, loop *scheduler.Loop, to subscriber) error {
	byName := map[string]map[string]int64{}
	for _, m := range moved {
		if byName[m.topics] == nil {
			byName[m.topics] = map[string]int64{}
		}
		byName[m.topics][m.topic] = m.seen
	}
	for name, seen := range byName {
		topics, found := workerTopics.Load(name)
		if !found {
			return fmt.Errorf("this release has no Topics with the Name %q", name)
		}
		joined, missed, err := topics.(*Topics).rejoin(seen, loop, to)
		*all = append(*all, joined...)
		for _, message := range missed {
			err = cmp.Or(err, to.deliver(publication{data: message}))
		}
		if err != nil {
			all.clear()
			return err
		}
	}
	return nil
}

// rejoin is given the number that each topic's subscription has reached, which may be ahead of this process.
func (t *Topics) rejoin(seen map[string]int64, loop *scheduler.Loop, to subscriber) (joined subscriptions, missed [][]byte, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	oldest := int64(math.MaxInt64)
	for topic, number := range seen {
		s := t.joinLocked(loop, topic, to)
		s.seen = max(s.seen, number)
		joined, oldest = append(joined, s), min(oldest, number)
	}
	if !t.log.Covers(oldest) {
		return joined, nil, errMissedMessages
	}
	for e := range t.log.After(oldest) {
		if number, subscribed := seen[e.Topic]; subscribed && e.Number > number {
			missed = append(missed, e.Data)
		}
	}
	return joined, missed, nil
}
