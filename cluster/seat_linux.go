package cluster

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/cluster/internal/fdpass"
)

// seat is the primary's end of the channel to one worker process. It is loop-only.
type seat struct {
	broker  *broker
	id      int
	channel *fdpass.Channel
	far     int // the worker's end, for taking back what it has not read

	// By the worker's own numbers for its listeners.
	ports   []*port
	movable []bool
	report  fdpass.Report

	suspect  bool // it was stalled, and has not been heard from since
	reserved int  // moves that Take has yet to see
}

// newSeat returns a seat that nothing is assigned to yet.
func (b *broker) newSeat(id int) (*seat, error) {
	ends, err := fdpass.Pair()
	if err != nil {
		return nil, err
	}
	s := &seat{broker: b, id: id, far: ends[1]}
	if s.channel, err = fdpass.New(b.loop, ends[0], s); err != nil {
		unix.Close(s.far)
		return nil, err
	}
	return s, nil
}

// vacate follows the worker's exit. Whatever it did not acknowledge is assigned again.
func (s *seat) vacate() {
	s.broker.unseat(s)
	s.channel.Close()
	unix.Close(s.far)
	s.broker.advance()
}

func (s *seat) ID() int              { return s.id }
func (s *seat) load() int            { return s.report.Connections + s.channel.Load() }
func (s *seat) listener(p *port) int { return slices.Index(s.ports, p) }
func (s *seat) stalled() bool        { return s.suspect || s.channel.OldestUnacked() > stallThreshold }

// room returns how many more such connections the worker's limits allow.
func (s *seat) room(p *port, kind fdpass.Kind) int {
	if !s.takes(p, kind) || len(s.report.Room) < len(s.ports) {
		return 0
	}
	return max(s.report.Room[s.listener(p)]-s.channel.Load(), 0)
}

func (s *seat) takes(p *port, kind fdpass.Kind) bool {
	i := s.listener(p)
	return i >= 0 && (kind != fdpass.Moved || s.movable[i])
}

func (s *seat) hasRoom(p *port, kind fdpass.Kind) bool {
	return s.channel.HasRoom() && s.room(p, kind) > 0
}

func (s *seat) Reserve(p fdpass.Socket) bool {
	if p.Kind != fdpass.Moved || p.Listener >= len(s.ports) || s.broker.roomForMoves(s.ports[p.Listener]) <= s.reserved {
		return false
	}
	s.reserved++
	return true
}

func (s *seat) Take(p fdpass.Socket) {
	s.reserved--
	s.broker.place(ticket{Socket: p, port: s.ports[p.Listener]})
}

func (*seat) Report() fdpass.Report { return fdpass.Report{} }

func (s *seat) Acknowledged(_ int, r fdpass.Report) {
	s.report, s.suspect = r, false
	s.broker.advance()
}

func (s *seat) Returned(p fdpass.Socket) {
	port := s.ports[p.Listener]
	if p.Kind != fdpass.Listening {
		s.broker.hold(ticket{Socket: p, port: port})
		return
	}
	unix.Close(p.FD)
	for _, socket := range port.sockets {
		if socket.lentTo == s {
			socket.lentTo = nil
		}
	}
	s.broker.misarranged = true
	s.broker.reviewSoon()
}

func (s *seat) Resumed() { s.broker.advance() }
