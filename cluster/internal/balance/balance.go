// Package balance chooses the worker for each new connection, whether workers are loops or processes.
//
// A [Balancer] skips workers that are full or stalled, takes back the connections that a stalled
// worker has not picked up, queues those that no worker can take, and resumes accepting once there is room.
//
// A [Coordinator], on the same loop, decides what needs a view of all workers: which of them gives
// connections to which, and whose idle connection makes way at the limit. Each worker then picks
// among its own connections, with a [LoadWatch] and an [IdleList].
package balance

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const (
	// StallThreshold is how long a worker may go without polling before it is
	// skipped. A saturated but healthy loop takes a few milliseconds a turn.
	StallThreshold = 50 * time.Millisecond
	// QueueSize bounds the connections that are accepted while no worker can take them.
	QueueSize = 1024

	reviewInterval = StallThreshold / 5
)

// Port is a listening address.
type Port struct {
	Addr net.Addr
	// Resume accepts again, after [Balancer.HasRoom] has said no.
	Resume func()
	// Each port has its own rotation, or a client that alternates between two would put each on every other worker.
	turn int
}

// Conn is a connection that no worker has yet.
type Conn interface {
	Port() *Port
	// Source returns the client's address, or the zero value for a Unix socket.
	Source() netip.Addr
	Close()
}

// Room says whether a target can take a connection.
type Room uint8

const (
	// Full means that it cannot.
	Full Room = iota
	// Congested means that it soon can, so waiting for it is better than choosing a stalled target.
	Congested
	// Free means that it can now.
	Free
)

// Target is a worker: a loop of this process, or another process.
type Target[C Conn] interface {
	ID() int
	// Load returns the number of its connections, pending ones included.
	Load() int
	// Pending returns the number of connections that it was sent, and has not picked up.
	Pending() int
	Stalled() bool
	// Refresh reads any news from a target that looks stalled, since the delay may be the balancer's own.
	Refresh()
	Room(c C) Room
	// Send hands c over. If c comes back, waited is for [Balancer.Enqueue].
	Send(c C, waited time.Duration)
	// Recall gives the pending connections back to the balancer.
	Recall()
}

// Balancer spreads the connections of some ports over some targets. It is loop-only.
type Balancer[C Conn, T Target[C]] struct {
	// The owner keeps these up to date, with the targets in the order of their IDs.
	Ports   []*Port
	Targets []T

	cfg       Config
	loop      *scheduler.Loop
	queue     list.Ring[queued[C]]
	firstPort int  // the one that is offered the next room
	paused    bool // a port was told that there is no room
	review    *scheduler.Timer
	reviewDue bool
	expiryLog rate.Sometimes
}

// Config describes a [Balancer].
type Config struct {
	Policy Policy
	// QueueTimeout is how long a connection may wait for a target. With zero, it is closed at once.
	QueueTimeout time.Duration
	// OnProgress, if set, is called whenever the balancer may have become idle.
	OnProgress func()
}

type queued[C Conn] struct {
	conn  C
	since time.Duration // when it joined the queue, less its earlier waits there
}

// New returns a balancer with no ports or targets.
func New[C Conn, T Target[C]](loop *scheduler.Loop, cfg Config) *Balancer[C, T] {
	b := &Balancer[C, T]{cfg: cfg, loop: loop, expiryLog: rate.Sometimes{Interval: 10 * time.Second}}
	b.review = loop.SetTimeout(reviewInterval, b.runReview)
	b.review.Stop()
	return b
}

// HasRoom reports whether to accept a connection like c. While the targets
// are full, clients stay in the kernel's backlog. While there are none, clients are queued.
func (b *Balancer[C, T]) HasRoom(c C) bool {
	isFree := func(t T) bool { return t.Room(c) == Free }
	if b.queue.Len() < QueueSize && (len(b.Targets) == 0 || slices.ContainsFunc(b.Targets, isFree)) {
		return true
	}
	b.paused = true
	return false
}

// Place sends c to a target, or else queues it.
func (b *Balancer[C, T]) Place(c C) {
	b.firstPort = slices.Index(b.Ports, c.Port()) + 1
	if !b.send(c, 0) {
		b.Enqueue(c, 0)
	}
}

// PlaceOn sends c to target, whatever the policy. It reports false if that cannot take c now.
func (b *Balancer[C, T]) PlaceOn(target T, c C) bool {
	if target.Room(c) != Free || target.Stalled() {
		return false
	}
	target.Send(c, 0)
	b.reviewSoon()
	return true
}

// Enqueue keeps c until a target has room. waited is the time that it has already spent in the queue.
func (b *Balancer[C, T]) Enqueue(c C, waited time.Duration) {
	if b.cfg.QueueTimeout == 0 {
		c.Close()
		return
	}
	b.queue.Push(queued[C]{c, tasks.Core(b.loop).Clock() - waited})
	b.reviewSoon()
}

// send uses a stalled target only if no other has room, or is about to.
func (b *Balancer[C, T]) send(c C, waited time.Duration) bool {
	var source netip.Addr
	if b.cfg.Policy == SourceHash && len(b.Targets) > 1 {
		source = c.Source()
	}
	turn := &c.Port().turn
	target, found := pick(b.cfg.Policy, b.Targets, turn, source, func(t T) bool { return t.Room(c) == Free && !t.Stalled() })
	if !found && !slices.ContainsFunc(b.Targets, func(t T) bool { return t.Room(c) == Congested && !t.Stalled() }) {
		target, found = pick(b.cfg.Policy, b.Targets, turn, source, func(t T) bool { return t.Room(c) == Free })
	}
	if !found {
		return false
	}
	target.Send(c, waited)
	if target.Pending() > 0 {
		b.reviewSoon()
	}
	return true
}

// Advance retries the queue and resumes paused ports. Call it after whatever may have made room.
func (b *Balancer[C, T]) Advance() {
	now := tasks.Core(b.loop).Now()
	for range b.queue.Len() {
		q := b.queue.Pop()
		waited := now - q.since
		if b.send(q.conn, waited) {
			continue
		}
		if waited < b.cfg.QueueTimeout {
			b.queue.Push(q)
			continue
		}
		q.conn.Close()
		b.expiryLog.Do(func() {
			b.loop.Logger().Warn("closing connections that no worker has taken", "address", q.conn.Port().Addr.String(), "after", b.cfg.QueueTimeout)
		})
	}
	if b.paused {
		b.ResumePorts()
	}
	if b.cfg.OnProgress != nil {
		b.cfg.OnProgress()
	}
}

// ResumePorts starts with a different port each time, or at a limit the clients of the first would get all the room.
func (b *Balancer[C, T]) ResumePorts() {
	b.paused = false
	for i := range b.Ports {
		b.Ports[(b.firstPort+i)%len(b.Ports)].Resume()
	}
}

// Queued returns the number of connections that wait for a target.
func (b *Balancer[C, T]) Queued() int { return b.queue.Len() }

// Idle reports whether every connection has been picked up by its target.
func (b *Balancer[C, T]) Idle() bool {
	return b.queue.Len() == 0 && !slices.ContainsFunc(b.Targets, func(t T) bool { return t.Pending() > 0 })
}

// Stop recalls from stalled targets for the last time, and closes the connections that are queued.
func (b *Balancer[C, T]) Stop() {
	b.recallFromStalled()
	b.review.Stop()
	for b.queue.Len() > 0 {
		b.queue.Pop().conn.Close()
	}
}

func (b *Balancer[C, T]) reviewSoon() {
	if !b.reviewDue {
		b.reviewDue = true
		b.review.Reset(reviewInterval)
	}
}

// runReview repeats until the balancer is idle.
func (b *Balancer[C, T]) runReview() {
	b.reviewDue = false
	b.recallFromStalled()
	b.Advance()
	if !b.Idle() {
		b.reviewSoon()
	}
}

func (b *Balancer[C, T]) recallFromStalled() {
	for _, t := range b.Targets {
		if !t.Stalled() {
			continue
		}
		t.Refresh()
		if t.Stalled() && t.Pending() > 0 && slices.ContainsFunc(b.Targets, func(other T) bool { return !other.Stalled() }) {
			t.Recall()
		}
	}
}
