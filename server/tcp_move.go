package server

// This file moves a TCPHandler's connection to another worker process, between two frames.

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/wire/packed"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

// maxSavedState bounds [SavedState.Data].
const maxSavedState = 1 << 20

// SavedState is what a handler's Save gives to its Restore, which may be of an earlier or a later release.
type SavedState struct {
	// Version is the handler's own, for the format of Data. It must not be negative.
	Version int
	// Data has at most 1 MiB. It stays in memory, and Rota never logs it.
	Data []byte
}

// protocolLayer is for a protocol that has state of its own between the connection and the user's handler.
type protocolLayer[S any] struct {
	// Farewell is written to a connection that the new release cannot carry on, even if that has no such protocol.
	Farewell []byte
	CanMove  func(*Conn[S]) bool
	Save     func(*Conn[S]) []byte
	Restore  func(*Conn[S], []byte) error
}

// movedConn is a connection between two processes. Other releases read it, so fields are only ever added, at the end.
type movedConn struct {
	protocol        string // empty on a TCP listener
	farewell, layer []byte
	idles           uint32
	saved           SavedState
	subscriptions   []movedSubscription

	readTimeout time.Duration // which the cluster carries
}

func (m *movedConn) encode() []byte {
	b := packed.AppendStrings(packed.AppendStrings(nil, m.protocol), m.farewell, m.layer, m.saved.Data)
	b = packed.AppendNumbers(b, m.saved.Version, int(m.idles), len(m.subscriptions))
	for _, s := range m.subscriptions {
		b = packed.AppendNumbers(packed.AppendStrings(b, s.topics, s.topic), s.seen)
	}
	for _, s := range m.subscriptions {
		b = packed.AppendStrings(packed.AppendBools(b, s.resumes), s.position)
	}
	return b
}

func decodeMovedConn(b []byte) (*movedConn, error) {
	r := packed.Reader{Rest: b}
	m := &movedConn{protocol: string(r.Bytes()), farewell: r.Bytes(), layer: r.Bytes(), saved: SavedState{Data: r.Bytes(), Version: r.Int()}, idles: uint32(r.Int())}
	for range r.Count() {
		m.subscriptions = append(m.subscriptions, movedSubscription{topics: string(r.Bytes()), topic: string(r.Bytes()), seen: r.Int64()})
	}
	if len(r.Rest) > 0 {
		for i := range m.subscriptions {
			m.subscriptions[i].resumes, m.subscriptions[i].position = r.Bool(), string(r.Bytes())
		}
	}
	return m, r.Err
}

// movableEvents is the reactor's handler for a connection whose TCPHandler has Save.
type movableEvents[S any] struct{ *connEvents[S] }

var _ drain.Stateful = movableEvents[int]{}

func (e movableEvents[S]) conn() *Conn[S] { return (*Conn[S])(e.connEvents) }

// moving reports whether c is to go to another worker, and so need not end.
func (c *Conn[S]) moving() bool {
	h := c.service
	return h.Save != nil && seam.Open(h.worker).Moving(c.raw) && !c.stays && !c.drained && !c.ended && !c.halfClosed && !c.over() &&
		(c.session == nil || c.session.stream == nil) && (h.layer.CanMove == nil || h.layer.CanMove(c))
}

func (e movableEvents[S]) Unparsed() (input []byte, idle bool) {
	s := e.session
	return e.unhandled(), e.conn().moving() && (s == nil || !s.Running || s.betweenFrames)
}

func (e movableEvents[S]) CanSave() bool { return e.subscriptions.canMove() }

func (e movableEvents[S]) Save() (state []byte, err error) {
	c, h := e.conn(), e.service
	c.stays = true // whatever comes of it, Save is called only once
	m := movedConn{protocol: h.protocol, farewell: h.layer.Farewell, idles: c.idles}
	m.saved, err = c.callSave()
	switch {
	case err != nil:
		return nil, err
	case m.saved.Version < 0:
		return nil, fmt.Errorf("the saved state has the negative version %d", m.saved.Version)
	case len(m.saved.Data) > maxSavedState:
		return nil, fmt.Errorf("the saved state has %d bytes, and the limit is %d", len(m.saved.Data), maxSavedState)
	case !session.Sockets.CanDetach(c.raw):
		return nil, errors.New("the handler's Save closed it")
	}
	if h.layer.Save != nil {
		m.layer = h.layer.Save(c)
	}
	m.subscriptions = c.subscriptions.save()
	state = m.encode()
	if len(state) > drain.MaxState {
		return nil, fmt.Errorf("with its subscriptions and unfinished message it has %d bytes of state, and the limit is %d", len(state), drain.MaxState)
	}
	if c.session != nil && c.session.Running {
		c.raw.SetReadTimeout(0) // or what is left of the last wait would go along
	}
	c.disowned = true
	c.stop()
	return state, nil
}

func (c *Conn[S]) callSave() (_ SavedState, err error) {
	defer c.task.Store(c.task.Swap(nil)) // so that it cannot await
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("the handler's Save panicked: %v\n%s", crash, debug.Stack())
		}
	}()
	return c.service.Save(c)
}

// reopener carries on a connection from another worker.
type reopener = func(w *cluster.Worker, raw *reactor.Conn, a drain.Arrival)

// restorer is a reopener for one handler's connections.
type restorer = func(w *cluster.Worker, raw *reactor.Conn, m *movedConn, unread []byte)

// restoring returns the reopener that gives each connection to the handler that find returns for its protocol, if that is not nil.
func restoring(find func(protocol string) restorer) reopener {
	return func(w *cluster.Worker, raw *reactor.Conn, a drain.Arrival) {
		m, err := decodeMovedConn(a.State)
		restore := find(m.protocol)
		if err == nil && restore != nil {
			m.readTimeout = a.ReadTimeout
			restore(w, raw, m, a.Unread)
			return
		}
		if err == nil {
			_, _ = raw.Write(m.farewell) // it is being closed anyway
		}
		seam.Open(w).Declined(raw, cmp.Or(err, fmt.Errorf("this release has no handler %s with Restore", m.protocol)))
		raw.Close()
	}
}

func (c *Conn[S]) arrive(m *movedConn, unread []byte) {
	s := c.attach()
	s.arrival, c.disowned = m, true
	if m.readTimeout > 0 { // before Restore, as input that arrives while that awaits must end the idle time
		c.idles, s.timeLeft = m.idles, m.readTimeout
	}
	if len(unread) > 0 {
		s.Receive(unread, s)
	} else {
		s.Start(s)
	}
}

// restore takes the place of Open. If it fails, or panics, Ended declines the connection.
func (s *tcpSession[S]) restore() error {
	c, h, m := s.owner, s.owner.service, s.arrival
	if h.layer.Restore != nil {
		if err := h.layer.Restore(c, m.layer); err != nil {
			return err
		}
	}
	plain := (*connSubscriber[S])(c)
	gap := c.subscriptions.restore(m.subscriptions, c.raw.Loop().Loop, plain, resumingSubscriber[S]{plain})
	if err := h.Restore(c, m.saved); err != nil {
		return fmt.Errorf("the handler's Restore, given version %d: %w", m.saved.Version, err)
	}
	c.disowned = false
	if gap != nil {
		return gap
	}
	s.arrival = nil
	return nil
}

// decline gracefully closes a connection that could not be restored.
func (s *tcpSession[S]) decline(reason error) {
	c, farewell := s.owner, s.arrival.farewell
	s.arrival = nil
	seam.Open(c.service.worker).Declined(c.raw, reason)
	_, _ = c.raw.Write(farewell) // it fails if the handler has closed the connection itself
	c.fail(reason)
}
