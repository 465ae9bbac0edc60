package tlsstream

import (
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/budget"
)

// sealSize is the most that is encrypted ahead of the socket.
const sealSize = 64 << 10

// Send implements [driver.Stream].
func (s *Stream) Send(bufs [][]byte) (sent int, err error) {
	// Records can be waiting already, as after a move. Sealing ahead of those would add a piece at each move, without bound.
	if s.out.Len() > 0 {
		if err := s.flush(); err != nil {
			return 0, err
		}
		if s.out.Len() > 0 {
			s.blocked = true
			return 0, nil
		}
	}
	for len(bufs) > 0 {
		var piece []byte
		piece, bufs = s.host.gather(bufs, budget.Send(sealSize))
		if err := s.seal(piece); err != nil {
			return sent, err
		}
		if err := s.flush(); err != nil {
			return sent, err
		}
		if s.out.Len() > 0 {
			s.owed, s.blocked = len(piece), true
			break
		}
		sent += len(piece)
	}
	return sent, nil
}

// gather returns the first size bytes of bufs in one piece, and the rest.
func (h *Host) gather(bufs [][]byte, size int) (piece []byte, rest [][]byte) {
	piece = h.joined[:0]
	for len(bufs) > 0 && len(piece) < size {
		next := bufs[0][:min(len(bufs[0]), size-len(piece))]
		bufs[0] = bufs[0][len(next):]
		if len(bufs[0]) == 0 {
			bufs = bufs[1:]
		}
		if len(piece) == 0 && (len(bufs) == 0 || len(next) == size) {
			return next, bufs
		}
		piece = append(piece, next...)
	}
	h.joined = piece
	return piece, bufs
}

func (s *Stream) queueRecord(p []byte) {
	if !s.shutting {
		s.out.Add(p)
	}
}

func (s *Stream) flush() error {
	for s.out.Len() > 0 && !s.sending {
		bufs, size := s.out.Peek(s.host.vectors[:0])
		n, err := s.Stream.Send(bufs)
		clear(bufs)
		if err != nil {
			return err
		}
		s.out.Skip(n)
		s.sending = n < size
	}
	s.count()
	return nil
}

// sendOwnRecords is for what crypto/tls wrote unasked: its handshake, alerts and new keys.
func (s *Stream) sendOwnRecords() {
	if s.events == nil {
		return
	}
	if err := s.flush(); err != nil {
		(*recordEvents)(s).Failed(err)
	}
}

func (e *recordEvents) Sent(n int) {
	s := (*Stream)(e)
	s.sending = false
	s.out.Skip(n)
	s.sendOwnRecords()
	if s.blocked && s.out.Len() == 0 && s.events != nil {
		n, s.owed, s.blocked = s.owed, 0, false
		s.events.Sent(n)
	}
}

// Refuse queues p as it is, for a peer whose handshake failed because it does not speak TLS.
func (s *Stream) Refuse(p []byte) { s.out.Add(p) }

// CloseWrite implements [driver.Stream]. It sends close_notify first.
func (s *Stream) CloseWrite() error {
	s.giveUpHandshake()
	if s.hasKeys() && !s.shutting {
		s.sealEnd()
	}
	s.shutting = true
	if s.flush() == nil && s.out.Len() > 0 {
		s.blocked = true
		return driver.ErrSending
	}
	// Many peers close without waiting for close_notify, and so answer it with a reset. Everything
	// before it has reached the kernel by now, and a reset that matters also fails a read.
	s.out.Skip(s.out.Len())
	_ = s.Stream.CloseWrite()
	return nil
}

// Unsent implements [driver.Stream].
func (s *Stream) Unsent() int { return s.out.Len() + s.Stream.Unsent() }
