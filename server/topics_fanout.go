package server

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

const (
	// writesPerTurn keeps a topic with many subscribers from stalling its loop. A long message counts as several.
	writesPerTurn = 512
	// bytesPerTurn lets the sockets take some of a burst, before anybody is found to be behind.
	bytesPerTurn = 64 << 10
	// sendAhead is how much unsent output puts a subscriber behind. Further messages wait in the copy that all share.
	sendAhead = 2 * bytesPerTurn
	// messageCost makes empty messages count too.
	messageCost = 64
)

type queuedMessage struct {
	local   *localTopic
	message *topicMessage
	taken   func()
}

// workerFanout delivers published messages on one loop.
type workerFanout struct {
	topics *Topics
	loop   *scheduler.Loop
	core   *core.Loop
	ahead  int // sendAhead, within MaxBacklog

	// These need the topics' lock.
	queue      list.Ring[queuedMessage]
	queued     int
	topicCount int
	due        bool

	current  queuedMessage
	round    []*subscription // current's subscribers
	next     int             // the first of them that has yet to get it
	sending  addressed
	refusals rate.Sometimes

	// See topics_catchup.go.
	kept       list.List[*keptMessage] // oldest first
	keptCount  int
	keptBytes  int
	ready      list.Ring[*laggard]
	catchUpDue bool
}

// addressed is a message and the subscription that it is for.
type addressed struct {
	s *subscription
	m *topicMessage
}

func newWorkerFanout(topics *Topics, loop *scheduler.Loop) *workerFanout {
	return &workerFanout{
		topics: topics, loop: loop, core: tasks.Core(loop), ahead: min(sendAhead, topics.cfg.MaxBacklog),
		refusals: rate.Sometimes{Interval: 10 * time.Second},
	}
}

func (c *workerFanout) enqueue(p queuedMessage) {
	c.queue.Push(p)
	c.queued += p.message.cost()
	if !c.due {
		c.due = c.core.Deliver(c)
	}
}

// dropQueue needs the lock. The loop may be about to end, and a publisher in another process waits for each.
func (c *workerFanout) dropQueue() {
	for c.queued = 0; c.queue.Len() > 0; {
		c.queue.Pop().taken()
	}
}

// Run delivers one turn's share.
func (c *workerFanout) Run() {
	if budget.Backlogged() { // messages wait in the queue, and once that is full, Publish refuses
		c.loop.SetTimeout(session.LongestPoll/10, c.Run)
		return
	}
	for writes, bytes := 0, 0; writes < writesPerTurn && bytes <= c.ahead/2; {
		if c.keepsTooMuch() { // a large message can push out many, and each may go to every member
			oldest := c.kept.Front().Value
			writes += 1 + oldest.local.kept.behind*oldest.writes()
			c.evict(oldest)
			continue
		}
		if c.next < len(c.round) {
			c.next++
			c.offer(c.round[c.next-1], c.current.message)
			writes += c.current.message.writes()
			continue
		}
		if !c.nextMessage() {
			return
		}
		writes, bytes = writes+1, bytes+len(c.current.message.Data)
	}
	c.core.Deliver(c)
}

func (c *workerFanout) nextMessage() bool {
	clear(c.round)
	c.current, c.round, c.next = queuedMessage{}, c.round[:0], 0
	c.topics.mu.Lock()
	c.due = c.queue.Len() > 0
	if c.due {
		c.current = c.queue.Pop()
		c.queued -= c.current.message.cost()
	}
	c.topics.mu.Unlock()
	if c.current.local == nil {
		return false
	}
	c.current.taken()
	node := c.current.local.members.Front()
	for range c.current.local.size {
		c.round, node = append(c.round, node.Value), node.Next()
	}
	return true
}

// offer sends a message that has just been published, or keeps it for a subscriber that is behind.
func (c *workerFanout) offer(s *subscription, m *topicMessage) {
	switch {
	case !s.node.Linked() || m.serial <= s.after:
	case s.lag == nil && c.hasRoom(s.to):
		c.advance(s, m)
	default:
		c.laggardOf(s)
		c.keep(s.local, m)
	}
}

func (c *workerFanout) hasRoom(to subscriber) bool { return to.backlog()+to.held() < c.ahead }

// advance sends s the next of its topic's messages, unless it has had that in another process or from the history.
func (c *workerFanout) advance(s *subscription, m *topicMessage) {
	s.after = m.serial
	switch {
	case s.moved && m.Kind == DeliveryStart:
		s.at.Epoch = m.Position.Epoch
	case !s.has(m):
		c.send(s, m)
	}
}

func (c *workerFanout) send(s *subscription, m *topicMessage) {
	s.at = m.Position
	c.sending = addressed{s, m}
	c.core.Invoke((*sending)(c)) // a panic in one framing spares the others
	c.sending = addressed{}
}

type sending workerFanout

func (c *sending) Run() {
	s, m := c.sending.s, c.sending.m
	if m.Kind == DeliveryGap {
		c.topics.meter.Gaps.Add(1)
	}
	if m.Kind != DeliveryMessage && !s.to.resumes() {
		if m.Kind == DeliveryGap && !c.topics.cfg.SkipSlow {
			c.topics.meter.Abort(metrics.AbortedAtGap)
			s.to.abort(ErrTopicGap)
		}
		return
	}
	if err := s.to.send(m); err != nil && (errors.Is(err, ErrBadFrame) || errors.Is(err, ErrFrameTooLarge)) {
		c.refusals.Do(func() {
			c.loop.Logger().Error("a subscriber's framing refused a message", "topic", s.local.topic, "error", err)
		})
	}
}
