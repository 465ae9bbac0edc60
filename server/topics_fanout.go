package server

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

const (
	// writesPerTurn keeps a topic with many subscribers from stalling its loop. A long message counts as several.
	writesPerTurn = 512
	// bytesPerTurn lets the sockets take some of a burst, before anybody is judged slow.
	bytesPerTurn = 64 << 10
	// slowPause follows each such share that went to a subscriber who is halfway to slow.
	// Turns alone come faster than any peer can be woken to read.
	slowPause = time.Millisecond
	// messageCost makes empty messages count too.
	messageCost = 64
	// largeGrace is how long subscribers may be behind by a large message.
	largeGrace = time.Minute
)

type queuedMessage struct {
	local   *localTopic
	message publication
	serial  uint64
	number  int64 // the primary's, or 0
	taken   func()
}

// workerFanout delivers published messages on one loop.
type workerFanout struct {
	topics *Topics
	loop   *scheduler.Loop
	core   *core.Loop

	// These need the topics' lock.
	queue      list.Ring[queuedMessage]
	queued     int
	topicCount int
	due        bool

	current   queuedMessage
	round     []*subscription // who has yet to get current
	behind    bool            // somebody who got current is halfway to slow
	pressed   int             // the bytes of such messages since the last slowPause
	largest   int             // of the recent messages that are large for MaxBacklog
	largestAt time.Duration
	refusals  rate.Sometimes
}

func newWorkerFanout(topics *Topics, loop *scheduler.Loop) *workerFanout {
	return &workerFanout{topics: topics, loop: loop, core: tasks.Core(loop), refusals: rate.Sometimes{Interval: 10 * time.Second}}
}

func (c *workerFanout) enqueue(p queuedMessage) {
	c.queue.Push(p)
	c.queued += len(p.message.data) + messageCost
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
	share := min(bytesPerTurn, c.topics.cfg.MaxBacklog/4+1)
	for writes, bytes := 0, 0; writes < writesPerTurn && bytes < share; writes++ {
		if len(c.round) > 0 {
			c.core.Invoke((*delivery)(c)) // a panic in one framing spares the others
			writes += min(len(c.current.message.data), budget.LargestPiece) / buffer.ChunkSize
			continue
		}
		bytes += len(c.current.message.data)
		if c.behind {
			c.behind, c.pressed = false, c.pressed+len(c.current.message.data)
		}
		if c.pressed >= share {
			c.current, c.pressed = queuedMessage{}, 0
			c.loop.SetTimeout(slowPause, c.Run)
			return
		}
		if !c.nextMessage() {
			return
		}
	}
	c.core.Deliver(c)
}

func (c *workerFanout) nextMessage() bool {
	c.topics.mu.Lock()
	c.current, c.round = queuedMessage{}, nil
	c.due = c.queue.Len() > 0
	if c.due {
		c.current = c.queue.Pop()
		c.queued -= len(c.current.message.data) + messageCost
	}
	c.topics.mu.Unlock()
	if c.current.local != nil {
		c.current.taken()
		c.round = c.current.local.members.Values()
		c.noteSize(len(c.current.message.data))
	}
	return c.current.local != nil
}

func (c *workerFanout) noteSize(size int) {
	now := c.core.Now()
	if now-c.largestAt > largeGrace {
		c.largest = 0
	}
	if size > c.topics.cfg.MaxBacklog/4 {
		c.largest, c.largestAt = max(c.largest, size), now
	}
}

type delivery workerFanout

func (d *delivery) Run() {
	s, cfg := d.round[0], &d.topics.cfg
	number := d.current.number
	had := d.current.serial <= s.after || number > 0 && number <= s.seen
	d.round, s.seen = d.round[1:], max(s.seen, number)
	switch {
	case !s.node.Linked() || had:
	case s.to.backlog()-2*d.largest < cfg.MaxBacklog:
		if err := s.to.deliver(d.current.message); errors.Is(err, ErrBadFrame) || errors.Is(err, ErrFrameTooLarge) {
			d.refusals.Do(func() {
				d.loop.Logger().Error("a subscriber's framing refused a message", "topic", s.local.topic, "error", err)
			})
		}
		d.behind = d.behind || s.to.backlog() >= cfg.MaxBacklog/2
	case !cfg.SkipSlow:
		s.to.abort(ErrSlowSubscriber)
	}
}
