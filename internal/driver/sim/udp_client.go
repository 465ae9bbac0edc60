package sim

import (
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/rota/rota/internal/driver"
)

// udpClient is a connected UDP socket that blocks. One goroutine may read while others write.
type udpClient struct {
	socket   *udpSocket
	changed  chan struct{}
	deadline time.Time // for reads; a write never waits
	closed   bool
}

// ConnectUDP returns a blocking socket that is connected to to.
func (n *Network) ConnectUDP(to netip.AddrPort) net.Conn {
	port, _ := n.DialUDP(netip.AddrPortFrom(to.Addr().Unmap(), to.Port())) // it never fails
	c := &udpClient{socket: port.(*udpSocket), changed: make(chan struct{}, 1)}
	defer c.socket.lock()()
	c.socket.changed = c.wake
	return c
}

func (c *udpClient) wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *udpClient) Read(p []byte) (int, error) {
	s := c.socket
	defer s.lock()()
	for {
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case len(s.input) > 0:
			return copy(p, s.take(1)[0].Data), nil
		case s.refused:
			s.refused = false
			return 0, syscall.ECONNREFUSED
		case !c.deadline.IsZero() && !time.Now().Before(c.deadline):
			return 0, os.ErrDeadlineExceeded
		}
		var overdue <-chan time.Time
		if !c.deadline.IsZero() {
			overdue = time.After(time.Until(c.deadline))
		}
		s.network.mu.Unlock()
		select {
		case <-c.changed:
		case <-overdue:
		}
		s.network.mu.Lock()
	}
}

func (c *udpClient) Write(p []byte) (int, error) {
	defer c.socket.lock()()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.socket.send(driver.Datagram{Data: p})
	return len(p), nil
}

func (c *udpClient) Close() error {
	unlock := c.socket.lock()
	c.closed = true
	unlock()
	c.wake()
	return c.socket.Close()
}

func (c *udpClient) LocalAddr() net.Addr {
	s := c.socket
	return net.UDPAddrFromAddrPort(netip.AddrPortFrom(loopbackFor(s.addr.Addr(), s.remote.Addr()), s.addr.Port()))
}

func (c *udpClient) RemoteAddr() net.Addr           { return net.UDPAddrFromAddrPort(c.socket.remote) }
func (c *udpClient) SetDeadline(t time.Time) error  { return c.SetReadDeadline(t) }
func (*udpClient) SetWriteDeadline(time.Time) error { return nil }

func (c *udpClient) SetReadDeadline(t time.Time) error {
	defer c.socket.lock()()
	c.deadline = t
	c.wake()
	return nil
}
