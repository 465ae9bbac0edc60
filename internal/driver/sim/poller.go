package sim

import (
	"bytes"
	"errors"
	"io"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/budget"
)

type poller struct {
	*driver.Mailbox
	input [driver.ReadSize]byte
}

// NewPoller implements [driver.Network].
func (*Network) NewPoller() (driver.Poller, error) { return &poller{Mailbox: driver.NewMailbox()}, nil }

func (*poller) Close() {}

func (p *poller) Watch(listening driver.Port, ready func()) (driver.Listener, error) {
	listener := listening.(*port)
	listener.network.mu.Lock()
	defer listener.network.mu.Unlock()
	listener.notice = p.Notice(ready)
	listener.notice.Post()
	return listener, nil
}

func (p *poller) Adopt(socket driver.Socket, events driver.Events) (driver.Stream, error) {
	s := &stream{end: socket.(*end), poller: p, events: events}
	defer s.lock()()
	s.notice = p.Notice(s.report)
	return s, nil
}

// stream is an end that a loop has adopted. Its own fields are the loop's.
type stream struct {
	*end
	poller           *poller
	events           driver.Events // nil once nothing more may be reported
	reading, blocked bool
}

func (s *stream) report() {
	if s.events == nil {
		return
	}
	n, writable, err := s.poll()
	switch {
	case errors.Is(err, io.EOF):
		s.reading = false
		s.events.Ended()
	case err != nil:
		events := s.events
		s.events = nil
		events.Failed(err)
	case n > 0:
		s.notice.Post()
		s.events.Received(s.poller.input[:n:n])
		clear(s.poller.input[:n]) // shows up whoever kept the borrowed bytes
	}
	if s.events != nil && s.blocked && writable {
		s.blocked = false
		s.events.Sent(0)
	}
}

func (s *stream) poll() (n int, writable bool, err error) {
	defer s.lock()()
	if s.reading && s.input.Len() > 0 && s.chance(s.network.faults.Reset) {
		s.reset()
	}
	if s.reading || s.isReset {
		n, err = s.read(s.poller.input[:budget.Piece(driver.ReadSize)])
	}
	return n, s.room() > 0, err
}

func (s *stream) SetEvents(events driver.Events) { s.events = events }

func (s *stream) SetReading(on bool) {
	s.reading = on
	if on {
		s.notice.Post()
	}
}

func (s *stream) Send(bufs [][]byte) (int, error) {
	defer s.lock()()
	if s.chance(s.network.faults.Reset) {
		s.reset()
	}
	all := bytes.Join(bufs, nil)
	n, err := s.write(all)
	s.blocked = n < len(all)
	if s.blocked {
		s.signal()
	}
	return n, err
}

func (s *stream) Unsent() int {
	defer s.lock()()
	return s.peer.input.Len()
}

func (s *stream) HasInput() bool {
	defer s.lock()()
	return s.input.Len() > 0
}

func (s *stream) Retry() { s.notice.Post() }

func (*stream) SetOption(driver.Option, int) error { return nil }

func (s *stream) Release(reset bool) {
	defer s.lock()()
	s.events = nil
	s.close(reset)
}

func (s *stream) Detach() (_ driver.Socket, unread []byte) {
	defer s.lock()()
	s.events, s.notice = nil, nil
	return s.end, nil
}
