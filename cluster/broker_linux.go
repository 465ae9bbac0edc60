package cluster

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// queueSize bounds the connections that the primary takes in while no worker can have them.
const queueSize = 1024

// broker is a primary's acceptLoop. It is loop-only.
type broker struct {
	loop         *reactor.Loop
	policy       Policy
	queueTimeout time.Duration
	progressed   func() // called when a connection has left the primary

	ports []*port
	seats []*seat // of the workers that are serving, by ID
	queue list.Ring[ticket]
	first int // the port that is offered the next room

	starved           bool // an acceptor was drainRequested that there is no room
	misarranged       bool
	closing           bool
	review            *scheduler.Timer
	reviewDue         bool
	expiries, setback rate.Sometimes
}

// ticket is a connection in the primary's hands.
type ticket struct {
	fdpass.Socket
	port  *port
	since time.Duration // when it joined the queue, less its earlier waits there
}

func newBroker(loop *reactor.Loop, cfg *Config, progressed func()) *broker {
	b := &broker{
		loop: loop, policy: cfg.Policy, queueTimeout: cfg.Supervision.QueueTimeout, progressed: progressed,
		expiries: rate.Sometimes{Interval: 10 * time.Second}, setback: rate.Sometimes{Interval: 10 * time.Second},
	}
	b.review = loop.SetTimeout(stallThreshold, b.reviewSeats)
	return b
}

// seat begins to deal to s.
func (b *broker) seat(s *seat) {
	s.channel.Receive() // its first report
	b.seats = append(b.seats, s)
	slices.SortStableFunc(b.seats, func(x, y *seat) int { return x.id - y.id })
	b.rearrange()
}

// unseat ends that, and takes back what s has not seen.
func (b *broker) unseat(s *seat) {
	if i := slices.Index(b.seats, s); i >= 0 {
		b.seats = slices.Delete(b.seats, i, i+1)
		s.channel.Recall(s.far)
		b.rearrange()
	}
}

// rearrange waits for the end of the changes at hand, which may be a whole generation's.
func (b *broker) rearrange() {
	b.misarranged = true
	seam.Open(b.loop.Loop).Pend(seam.Func(b.arrange))
}

func (b *broker) arrange() {
	if !b.misarranged {
		return
	}
	b.misarranged = false
	for _, p := range b.ports {
		if err := p.arrange(); err != nil {
			b.setback.Do(func() {
				b.loop.Logger().Error("cannot accept connections; retrying", "address", p.bound.Addr().String(), "error", err)
			})
			b.misarranged = true
			b.reviewSoon()
		}
	}
	b.advance()
}

// wantsClients leaves them in the kernel's backlog while the workers are full, and queues them while there are none.
func (b *broker) wantsClients(p *port) bool {
	var wanted bool
	switch {
	case b.closing:
		wanted = true // a sweep has its own bound
	case len(b.seats) == 0:
		wanted = b.queue.Len() < queueSize
	default:
		wanted = b.queue.Len() < queueSize && slices.ContainsFunc(b.seats, func(s *seat) bool { return s.hasRoom(p, fdpass.Accepted) })
	}
	b.starved = b.starved || !wanted
	return wanted
}

// roomForMoves returns how many more connections of p the workers could take from a retiring one.
func (b *broker) roomForMoves(p *port) int {
	if b.closing {
		return 0
	}
	room := 0
	for _, s := range b.seats {
		room += s.room(p, fdpass.Moved)
	}
	return min(room, queueSize) - b.queue.Len()
}

func (b *broker) place(t ticket) {
	if b.first = slices.Index(b.ports, t.port) + 1; !b.deal(t) {
		b.hold(t)
	}
}

func (b *broker) hold(t ticket) {
	t.since = seam.Open(b.loop.Loop).Clock() - t.Queued
	b.queue.Push(t)
	b.reviewSoon()
}

func (b *broker) deal(t ticket) bool {
	source := t.Remote.Addr()
	s, found := pick(b.policy, b.seats, &t.port.turn, source, func(s *seat) bool { return s.hasRoom(t.port, t.Kind) && !s.stalled() })
	if !found && !slices.ContainsFunc(b.seats, func(s *seat) bool { return s.room(t.port, t.Kind) > 0 && !s.stalled() }) {
		s, found = pick(b.policy, b.seats, &t.port.turn, source, func(s *seat) bool { return s.hasRoom(t.port, t.Kind) })
	}
	if found {
		t.Listener = s.listener(t.port)
		s.channel.Send(t.Socket)
		b.reviewSoon()
	}
	return found
}

// advance follows whatever may have made room.
func (b *broker) advance() {
	now := seam.Open(b.loop.Loop).Now()
	for range b.queue.Len() {
		t := b.queue.Pop()
		switch t.Queued = now - t.since; {
		case b.deal(t):
		case t.Queued < b.queueTimeout:
			b.queue.Push(t)
		default:
			unix.Close(t.FD)
			b.expiries.Do(func() {
				b.loop.Logger().Warn("closing connections that no worker has taken", "address", t.port.bound.Addr().String(), "after", b.queueTimeout)
			})
		}
	}
	if b.starved {
		b.starved = false
		for i := range b.ports {
			b.ports[(b.first+i)%len(b.ports)].eachAcceptor((*acceptor.Acceptor).Resume)
		}
	}
	b.progressed()
}

func (b *broker) reviewSoon() {
	if !b.reviewDue {
		b.reviewDue = true
		b.review.Reset(stallThreshold / 5)
	}
}

func (b *broker) reviewSeats() {
	b.reviewDue = false
	for _, s := range b.seats {
		if s.stalled() {
			s.channel.Receive() // the delay may be the primary's own
		}
		if s.stalled() && s.channel.Load() > 0 && slices.ContainsFunc(b.seats, func(other *seat) bool { return !other.stalled() }) {
			s.suspect = true
			s.channel.Recall(s.far)
		}
	}
	b.arrange()
	if b.advance(); !b.idle() {
		b.reviewSoon()
	}
}

// idle reports whether the primary holds no connection.
func (b *broker) idle() bool {
	return b.queue.Len() == 0 && !slices.ContainsFunc(b.seats, func(s *seat) bool { return s.channel.Load() > 0 })
}

// close accepts those who are already waiting, and closes the ports.
func (b *broker) close() {
	b.closing = true
	for _, p := range b.ports {
		p.eachAcceptor((*acceptor.Acceptor).Sweep)
		p.close()
	}
}

func (b *broker) dropQueue() {
	for b.queue.Len() > 0 {
		unix.Close(b.queue.Pop().FD)
	}
}
