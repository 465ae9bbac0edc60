package server

// A connection that has no room for a message is behind. Its loop then keeps the messages of its topics, in one copy for
// all such connections, and sends them as room appears. Everything in this file belongs to the loop.

import (
	"slices"
	"sort"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

// A laggard looks for room at intervals that double between these two, as not every transport can say when it has some.
const (
	shortestLook = time.Millisecond
	longestLook  = 64 * time.Millisecond
)

// alwaysKept is how many messages are kept beyond MaxCatchUp, so that a large message or two cost nobody their connection.
const alwaysKept = 2

// keptTopic is the messages of a topic that are kept for those of its members that are behind.
type keptTopic struct {
	messages list.Ring[*keptMessage]
	behind   int    // how many members are
	needed   uint64 // none of them needs a message up to this serial

	missed map[uint64]*topicMessage // by number, what those that moved here have missed; see topics_move.go
}

type keptMessage struct {
	*topicMessage
	node  list.Node[*keptMessage]
	local *localTopic
}

// laggard is a connection that is behind. All its subscriptions on the fanout are, so that their messages stay in one order.
type laggard struct {
	fanout  *workerFanout
	members subscriptions // empty once it has caught up or ended
	replays []*replay
	missed  list.Ring[addressed] // from before it subscribed here, and so ahead of what is kept
	ready   bool                 // it is in the fanout's list
	timer   *scheduler.Timer
	wait    time.Duration
}

func (all subscriptions) laggardOn(c *workerFanout) *laggard {
	for _, s := range all {
		if s.lag != nil && s.lag.fanout == c {
			return s.lag
		}
	}
	return nil
}

// laggardOf puts the connection of s behind, if it is not already.
func (c *workerFanout) laggardOf(s *subscription) *laggard {
	if s.lag != nil {
		return s.lag
	}
	all := s.to.all()
	l := all.laggardOn(c)
	if l == nil {
		l = &laggard{fanout: c}
	}
	for _, s := range all {
		if s.lag != nil || s.local.fanout != c {
			continue
		}
		if s.local.kept == nil {
			s.local.kept = new(keptTopic)
		}
		s.local.kept.behind++
		s.local.kept.needed = min(s.local.kept.needed, s.after)
		s.lag, l.members = l, append(l.members, s)
	}
	l.wake()
	return l
}

// remove is for a subscription that ends.
func (l *laggard) remove(s *subscription) {
	l.members = slices.DeleteFunc(l.members, func(other *subscription) bool { return other == s })
	if r := l.replayOf(s); r != nil {
		r.end()
	}
	l.release(s)
	if len(l.members) == 0 {
		l.stopTimer()
	}
}

func (l *laggard) release(s *subscription) {
	s.lag = nil
	kept := s.local.kept
	kept.behind--
	if kept.behind == 0 {
		for kept.messages.Len() > 0 {
			l.fanout.drop(kept)
		}
		s.local.kept = nil
	}
}

// keep holds m for the members of local that are behind. Run then makes room for it.
func (c *workerFanout) keep(local *localTopic, m *topicMessage) {
	messages := &local.kept.messages
	if n := messages.Len(); n > 0 && messages.At(n-1).topicMessage == m {
		return
	}
	k := &keptMessage{topicMessage: m, local: local}
	k.node.Value = k
	messages.Push(k)
	c.kept.PushBack(&k.node)
	c.keptCount, c.keptBytes = c.keptCount+1, c.keptBytes+m.cost()
}

func (c *workerFanout) keepsTooMuch() bool {
	return c.keptBytes > c.topics.cfg.MaxCatchUp && c.keptCount > alwaysKept
}

// drop forgets a topic's oldest message.
func (c *workerFanout) drop(kept *keptTopic) {
	k := kept.messages.Pop()
	c.kept.Remove(&k.node)
	c.keptCount, c.keptBytes = c.keptCount-1, c.keptBytes-k.cost()
}

// evict drops the oldest message of all. Those who still need it get it now if it fits in MaxBacklog, and otherwise fall out.
func (c *workerFanout) evict(k *keptMessage) {
	kept, cfg := k.local.kept, &c.topics.cfg
	c.drop(kept)
	if k.serial <= kept.needed {
		return
	}
	kept.needed = c.current.message.serial
	var skipped int64
	for _, s := range k.local.members.Values() {
		if s.lag == nil {
			continue
		}
		switch r := s.lag.replayOf(s); {
		case s.after >= k.serial:
		case r != nil:
			r.outrun, s.after = true, k.serial
		case s.lag.missed.Len() == 0 && s.to.backlog() < cfg.MaxBacklog:
			s.lag.tellSkipped(s)
			c.advance(s, k.topicMessage)
		case cfg.SkipSlow:
			s.skipped, s.after = true, k.serial
			skipped++
		default:
			c.topics.meter.Abort(metrics.AbortedSlow)
			s.to.abort(ErrSlowSubscriber)
		}
		if s.lag != nil {
			kept.needed = min(kept.needed, s.after)
		}
	}
	if skipped > 0 {
		c.topics.meter.Skipped.Add(skipped)
	}
}

func (l *laggard) tellSkipped(s *subscription) {
	if s.skipped {
		s.skipped = false
		l.fanout.send(s, s.notice(DeliveryGap, s.at))
	}
}

// nextKept returns the first kept message that s has yet to get, or nil. s must be behind.
func (s *subscription) nextKept() *topicMessage {
	messages := &s.local.kept.messages
	n := messages.Len()
	if n == 0 || messages.At(n-1).serial <= s.after {
		return nil
	}
	return messages.At(sort.Search(n, func(i int) bool { return messages.At(i).serial > s.after })).topicMessage
}

// sendNext sends the oldest message that is due, and returns it. It returns nil if there is none.
func (l *laggard) sendNext() *topicMessage {
	for l.missed.Len() > 0 {
		if next := l.missed.Pop(); next.s.lag == l {
			l.fanout.send(next.s, next.m)
			return next.m
		}
	}
	var oldest addressed
	for _, s := range l.members {
		if s.skipped {
			gap := s.notice(DeliveryGap, s.at)
			l.tellSkipped(s)
			return gap
		}
		if m := s.nextKept(); m != nil && (oldest.m == nil || m.serial < oldest.m.serial) && l.replayOf(s) == nil {
			oldest = addressed{s, m}
		}
	}
	if oldest.m != nil {
		l.fanout.advance(oldest.s, oldest.m)
	}
	return oldest.m
}

// catchUp sends what there is room for, within a share of writes, and returns how many it made.
func (l *laggard) catchUp(share int) (writes int) {
	for len(l.members) > 0 && writes < share && l.fanout.hasRoom(l.members[0].to) {
		if l.missed.Len() == 0 && len(l.replays) > 0 {
			l.readOn()
		}
		m := l.sendNext()
		if m == nil && len(l.replays) == 0 {
			for _, s := range l.members {
				l.release(s)
			}
			l.members = nil
		}
		if m == nil {
			break
		}
		writes += m.writes()
	}
	switch {
	case len(l.members) == 0:
	case writes > 0:
		l.wait = 0
		l.wake()
	case !l.ready:
		l.wait = min(max(2*l.wait, shortestLook), longestLook)
		l.timer = l.fanout.loop.SetTimeout(l.wait, l.wake)
	}
	return writes
}

func (l *laggard) stopTimer() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}

// wake gives l a place in one of the next turns.
func (l *laggard) wake() {
	c := l.fanout
	l.stopTimer()
	if !l.ready {
		l.ready = true
		c.ready.Push(l)
	}
	if !c.catchUpDue {
		c.catchUpDue = c.core.Deliver((*catchingUp)(c))
	}
}

type catchingUp workerFanout

// Run serves one turn's share of the laggards that may have room.
func (c *catchingUp) Run() {
	if budget.Backlogged() {
		c.loop.SetTimeout(session.LongestPoll/10, c.Run)
		return
	}
	for left, writes := c.ready.Len(), 0; left > 0 && writes < writesPerTurn; left-- {
		l := c.ready.Pop()
		l.ready = false
		writes += 1 + l.catchUp(writesPerTurn)
	}
	c.catchUpDue = c.ready.Len() > 0 && c.core.Deliver(c)
}
