package portable

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/internal/driver/sockets"
)

// lastSends bounds the time that a closed socket has for the datagrams that it still holds.
const lastSends = time.Second

// DialUDP implements [driver.Network].
func (Network) DialUDP(to netip.AddrPort) (driver.DatagramPort, error) {
	return asPort(listen.DialUDP(to))
}

func asPort(u *listen.UDP, err error) (driver.DatagramPort, error) {
	if err != nil {
		return nil, err
	}
	return u, nil
}

// udpSocket has a goroutine that reads ahead by one batch and, while it sends, one that writes.
type udpSocket struct {
	*listen.UDP
	poller      *poller
	notice      *driver.Notice
	events      driver.DatagramEvents // nil once closed
	stopReading func()                // nil unless it is reading
	blocked     bool

	mu           sync.Mutex
	taken        sync.Cond // the loop has taken what was read, or stopped reading
	read         []driver.Datagram
	failure      error
	outbox       []driver.Datagram
	unsent       int // the bytes of those, and of the ones being written
	unsentCount  int
	sendFailures []error
	closed       bool
}

func (p *poller) AdoptUDP(port driver.DatagramPort, events driver.DatagramEvents) (driver.DatagramSocket, error) {
	s := &udpSocket{UDP: port.(*listen.UDP), poller: p, events: events}
	s.taken.L, s.notice = &s.mu, p.Notice(s.report)
	return s, nil
}

// SetReading(false) waits for the goroutine, which a deadline in the past ends at once.
func (s *udpSocket) SetReading(on bool) {
	if !on && s.stopReading != nil {
		s.stopReading()
		s.stopReading = nil
	}
	if !on || s.stopReading != nil {
		return
	}
	_ = s.SetReadDeadline(time.Time{}) // it fails only on a closed socket
	stopped, ended := false, make(chan struct{})
	go func() {
		defer close(ended)
		s.readAhead(&stopped)
	}()
	s.stopReading = func() {
		_ = s.SetReadDeadline(time.Unix(1, 0))
		s.mu.Lock()
		stopped = true
		s.mu.Unlock()
		s.taken.Signal()
		<-ended
	}
}

var datagramBuffers = sync.Pool{New: func() any { return new([driver.DatagramRoom]byte) }}

func (s *udpSocket) readAhead(stopped *bool) {
	buf, control := datagramBuffers.Get().(*[driver.DatagramRoom]byte), make([]byte, 128)
	defer datagramBuffers.Put(buf)
	for s.awaitRoom(stopped) {
		n, controlSize, _, from, err := s.ReadMsgUDPAddrPort(buf[:], control)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		s.mu.Lock()
		if err != nil {
			s.failure = syscallError(err)
		} else {
			d := driver.Datagram{Data: bytes.Clone(buf[:n]), Peer: netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), Truncated: n == len(buf)}
			d.Local, d.Broadcast = sockets.Destination(control[:controlSize])
			s.read = append(s.read, d)
		}
		s.mu.Unlock()
		s.notice.Post()
	}
}

func (s *udpSocket) awaitRoom(stopped *bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !*stopped && (len(s.read) == driver.Batch || s.failure != nil) {
		s.taken.Wait()
	}
	return !*stopped
}

// syscallError leaves out the addresses, as the other drivers do.
func syscallError(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

func (s *udpSocket) report() {
	s.mu.Lock()
	read, failure, sendFailures, sent := s.read, s.failure, s.sendFailures, s.unsentCount == 0
	s.read, s.failure, s.sendFailures = nil, nil, nil
	s.mu.Unlock()
	s.taken.Signal()
	if s.events != nil && s.blocked && sent {
		s.blocked = false
		s.events.Writable()
	}
	if s.events != nil && len(read) > 0 {
		s.events.Received(read)
	}
	if s.events != nil && failure != nil {
		s.events.Failed(failure)
	}
	for _, err := range sendFailures {
		if s.events != nil {
			s.events.SendFailed(err)
		}
	}
}

func (s *udpSocket) Holding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.read)+s.unsentCount > 0
}

func (s *udpSocket) Send(batch []driver.Datagram) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, d := range batch {
		if s.unsentCount >= driver.MaxUnsentDatagrams || s.unsent >= driver.MaxUnsentBytes {
			s.blocked = true
			return i
		}
		if s.unsentCount == 0 {
			s.poller.goroutines.Go(s.writeAll)
		}
		d.Data = bytes.Clone(d.Data)
		s.outbox, s.unsent, s.unsentCount = append(s.outbox, d), s.unsent+len(d.Data), s.unsentCount+1
	}
	return len(batch)
}

func (s *udpSocket) writeAll() {
	defer s.notice.Post()
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.outbox) > 0 {
		d := s.outbox[0]
		s.outbox[0], s.outbox = driver.Datagram{}, s.outbox[1:]
		s.mu.Unlock()
		earlier, err := s.write(d)
		s.mu.Lock()
		if earlier != nil {
			s.failure = syscallError(earlier)
		}
		if err != nil {
			s.sendFailures = append(s.sendFailures, syscallError(err))
		}
		if earlier != nil || err != nil {
			s.notice.Post()
		}
		s.unsent, s.unsentCount = s.unsent-len(d.Data), s.unsentCount-1
	}
	if s.closed {
		s.UDP.Close()
	}
}

// write also returns an error about an earlier datagram, which a connected socket reports in place of sending.
func (s *udpSocket) write(d driver.Datagram) (earlier, err error) {
	if s.RemoteAddr() != nil {
		if _, earlier = s.Write(d.Data); earlier != nil {
			_, err = s.Write(d.Data)
		}
		return earlier, err
	}
	if d.Local.IsValid() {
		control := (&ipv6.ControlMessage{Src: d.Local.AsSlice()}).Marshal()
		if d.Local.Is4() {
			control = (&ipv4.ControlMessage{Src: d.Local.AsSlice()}).Marshal()
		}
		if _, _, err := s.WriteMsgUDPAddrPort(d.Data, control, d.Peer); err == nil {
			return nil, nil
		}
	}
	// Nothing can leave from a multicast address, or from one that was removed, so the kernel then chooses.
	_, err = s.WriteToUDPAddrPort(d.Data, d.Peer)
	return nil, err
}

// Close leaves the socket to the goroutine that writes, if there is one.
func (s *udpSocket) Close() error {
	s.SetReading(false)
	s.events = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.unsentCount > 0 {
		return s.SetWriteDeadline(time.Now().Add(lastSends))
	}
	return s.UDP.Close()
}
