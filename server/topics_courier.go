package server

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/scheduler"
)

const (
	// writesPerTurn keeps a large audience from stalling its loop. A long message counts as several.
	writesPerTurn = 512
	// bytesPerTurn lets the sockets take some of a burst, before anybody is judged slow.
	bytesPerTurn = 64 << 10
	// breather follows each such share that went to a subscriber who is halfway to slow.
	// Turns alone come faster than any peer can be woken to read.
	breather = time.Millisecond
	// parcelCost makes empty messages count too.
	parcelCost = 64
	// largeGrace is how long subscribers may be behind by a large message.
	largeGrace = time.Minute
)

type parcel struct {
	audience *audience
	message  publication
	serial   uint64
	taken    func()
}

// courier delivers published messages on one loop.
type courier struct {
	topics *Topics
	loop   *scheduler.Loop

	// These need the topics' lock.
	parcels   list.Ring[parcel]
	queued    int
	audiences int
	due       bool

	current   parcel
	round     []*subscription // who has yet to get current
	behind    bool            // somebody who got current is halfway to slow
	pressed   int             // the bytes of such messages since the last breather
	largest   int             // of the recent messages that are large for MaxBacklog
	largestAt time.Duration
	refusals  rate.Sometimes
}

func newCourier(topics *Topics, loop *scheduler.Loop) *courier {
	return &courier{topics: topics, loop: loop, refusals: rate.Sometimes{Interval: 10 * time.Second}}
}

func (c *courier) enqueue(p parcel) {
	c.parcels.Push(p)
	if c.queued += len(p.message.data) + parcelCost; !c.due {
		c.due = seam.Open(c.loop).Deliver(c)
	}
}

// dropParcels needs the lock. The loop may be about to end, and a publisher in another process waits for each.
func (c *courier) dropParcels() {
	for c.queued = 0; c.parcels.Len() > 0; {
		c.parcels.Pop().taken()
	}
}

// Run delivers one turn's share.
func (c *courier) Run() {
	if budget.Backlogged() { // messages wait in the queue, and once that is full, Publish refuses
		c.loop.SetTimeout(lastLook/10, c.Run)
		return
	}
	share := min(bytesPerTurn, c.topics.cfg.MaxBacklog/4+1)
	for writes, bytes := 0, 0; writes < writesPerTurn && bytes < share; writes++ {
		if len(c.round) > 0 {
			seam.Open(c.loop).Invoke((*delivery)(c)) // a panic in one framing spares the others
			writes += min(len(c.current.message.data), budget.LargestPiece) / buffer.ChunkSize
			continue
		}
		if bytes += len(c.current.message.data); c.behind {
			c.behind, c.pressed = false, c.pressed+len(c.current.message.data)
		}
		if c.pressed >= share {
			c.current, c.pressed = parcel{}, 0
			c.loop.SetTimeout(breather, c.Run)
			return
		}
		if !c.nextParcel() {
			return
		}
	}
	seam.Open(c.loop).Deliver(c)
}

func (c *courier) nextParcel() bool {
	c.topics.mu.Lock()
	c.current, c.round = parcel{}, nil
	if c.due = c.parcels.Len() > 0; c.due {
		c.current = c.parcels.Pop()
		c.queued -= len(c.current.message.data) + parcelCost
	}
	c.topics.mu.Unlock()
	if c.current.audience != nil {
		c.current.taken()
		c.round = c.current.audience.members.Values()
		c.noteSize(len(c.current.message.data))
	}
	return c.current.audience != nil
}

func (c *courier) noteSize(size int) {
	now := seam.Open(c.loop).Now()
	if now-c.largestAt > largeGrace {
		c.largest = 0
	}
	if size > c.topics.cfg.MaxBacklog/4 {
		c.largest, c.largestAt = max(c.largest, size), now
	}
}

type delivery courier

func (d *delivery) Run() {
	s, cfg := d.round[0], &d.topics.cfg
	switch d.round = d.round[1:]; {
	case !s.node.Linked() || d.current.serial <= s.after:
	case s.to.backlog()-2*d.largest < cfg.MaxBacklog:
		if err := s.to.deliver(d.current.message); errors.Is(err, ErrBadFrame) || errors.Is(err, ErrFrameTooLarge) {
			d.refusals.Do(func() {
				d.loop.Logger().Error("a subscriber's framing refused a message", "topic", s.audience.topic, "error", err)
			})
		}
		d.behind = d.behind || s.to.backlog() >= cfg.MaxBacklog/2
	case !cfg.SkipSlow:
		s.to.abort(ErrSlowSubscriber)
	}
}
