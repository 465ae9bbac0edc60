package gnetcompat

import (
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"github.com/panjf2000/gnet/v2"
	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// UDPHandler returns what to give to a UDP listener of the server that Run will run. It is for a listener that needs
// settings or systemd's socket; [Adapter.Listen] does for the rest. As under gnet, a datagram gets only OnTraffic.
func (a *Adapter) UDPHandler() server.UDPHandler {
	return server.UDPHandler{Datagram: func(peer server.UDPPeer, data []byte) error {
		if a.stop.Load() == nil {
			return errNotRunning
		}
		d := &datagram{peer: peer, inbound: inbound{loop: a.loops.Get(peer.Worker()), borrowed: data}}
		defer d.release()
		if a.handler.OnTraffic(d) == gnet.Shutdown {
			a.shutDown()
		}
		return nil
	}}
}

// datagram is the [gnet.Conn] of one datagram. It is never reused, as handlers keep it to reply later.
type datagram struct {
	inbound
	userContext
	peer server.UDPPeer
}

func (d *datagram) release() {
	d.borrowed = nil
	d.context.Store(nil)
}

func (d *datagram) LocalAddr() net.Addr       { return net.UDPAddrFromAddrPort(d.peer.LocalAddr()) }
func (d *datagram) RemoteAddr() net.Addr      { return net.UDPAddrFromAddrPort(d.peer.RemoteAddr()) }
func (d *datagram) EventLoop() gnet.EventLoop { return d.loop }

func (d *datagram) Write(p []byte) (int, error) { return sent(p, d.peer.Write(p)) }

func (d *datagram) SendTo(p []byte, to net.Addr) (int, error) {
	withPort, ok := to.(interface{ AddrPort() netip.AddrPort })
	if !ok || !withPort.AddrPort().IsValid() {
		return 0, gneterrors.ErrInvalidNetworkAddress
	}
	return sent(p, d.peer.WriteTo(p, withPort.AddrPort()))
}

func sent(p []byte, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// AsyncWrite calls callback at once, with neither a connection nor the error, as gnet does.
func (d *datagram) AsyncWrite(p []byte, callback gnet.AsyncCallback) error {
	err := d.peer.Write(p)
	if callback != nil {
		_ = callback(nil, nil) // gnet ignores the result too
	}
	return err
}

// ReadFrom sends all of r as one datagram.
func (d *datagram) ReadFrom(r io.Reader) (int64, error) {
	p, err := io.ReadAll(io.LimitReader(r, math.MaxUint16+1)) // more than Write accepts
	if err != nil {
		return 0, err
	}
	n, err := d.Write(p)
	return int64(n), err
}

// Wake has no connection to wake, and so only runs callback on the loop.
func (d *datagram) Wake(callback gnet.AsyncCallback) error {
	if callback == nil {
		return nil
	}
	return d.loop.post(0, &job{run: func(*scheduler.Task) { _ = callback(d, nil) }}) // gnet ignores the result too
}

// There is nothing to close or to flush.

func (d *datagram) CloseWithCallback(callback gnet.AsyncCallback) error { return d.Wake(callback) }

func (*datagram) Close() error          { return nil }
func (*datagram) Flush() error          { return nil }
func (*datagram) OutboundBuffered() int { return 0 }
func (*datagram) SetLinger(int) error   { return nil }

// gnet refuses these for UDP too.

func (*datagram) Writev([][]byte) (int, error)                   { return 0, gneterrors.ErrUnsupportedOp }
func (*datagram) AsyncWritev([][]byte, gnet.AsyncCallback) error { return gneterrors.ErrUnsupportedOp }
func (*datagram) SetDeadline(time.Time) error                    { return gneterrors.ErrUnsupportedOp }
func (*datagram) SetReadDeadline(time.Time) error                { return gneterrors.ErrUnsupportedOp }
func (*datagram) SetWriteDeadline(time.Time) error               { return gneterrors.ErrUnsupportedOp }
func (*datagram) SetNoDelay(bool) error                          { return gneterrors.ErrUnsupportedOp }
func (*datagram) SetKeepAlivePeriod(time.Duration) error         { return gneterrors.ErrUnsupportedOp }

func (*datagram) SetKeepAlive(bool, time.Duration, time.Duration, int) error {
	return gneterrors.ErrUnsupportedOp
}

// These would reach the listener's socket, which is the driver's own.

func (*datagram) Fd() int                  { return -1 }
func (*datagram) Dup() (int, error)        { return -1, gneterrors.ErrUnsupportedOp }
func (*datagram) SetReadBuffer(int) error  { return gneterrors.ErrUnsupportedOp }
func (*datagram) SetWriteBuffer(int) error { return gneterrors.ErrUnsupportedOp }
