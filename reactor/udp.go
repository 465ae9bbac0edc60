package reactor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/datagram"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

var (
	errNoReply    = fmt.Errorf("no datagram arrived in time: %w", os.ErrDeadlineExceeded)
	errNotDialled = errors.New("a socket from ListenUDP has no peer: use WriteTo")
	errDialled    = errors.New("a socket from DialUDP sends only to its peer: use Write")
	errHasHandler = errors.New("the socket's datagrams go to its OnDatagram function")
	errOtherLoops = errors.New("a task cannot await a UDP socket of another loop")
)

// UDPConn is a UDP socket of one loop, which it keeps running until it is closed. Any goroutine
// may write to it, close it, or ask for its addresses. Its other methods are loop-only.
type UDPConn struct {
	loop   *Loop
	socket *datagram.Socket
	remote netip.AddrPort // zero unless it was dialled
	record *tracking.Record

	inbox      list.Ring[arrivedDatagram] // about one batch; the kernel holds the rest
	failure    error                      // for the next reader, once the inbox is empty
	closeCause error
	changed    cond.Signal
	handler    func(data []byte, from netip.AddrPort, err error)
	current    arrivedDatagram // the handler's argument
}

type arrivedDatagram struct {
	data []byte
	from netip.AddrPort
	err  error
}

// DialUDP returns a socket that exchanges datagrams with address alone, from a port of its own. It is loop-only, and
// awaits only to look up a host name: that fails if t is cancelled, or after [Config.DialTimeout]. Close the socket after use.
func (l *Loop) DialUDP(t *scheduler.Task, address string) (*UDPConn, error) {
	to, err := driver.ParseUDPAddress(address)
	if err == nil {
		err = l.mayAwaitUDP(t)
	}
	if err != nil {
		return nil, err
	}
	remote, err := l.resolveUDP(t, to)
	if err != nil {
		return nil, fmt.Errorf("dial udp %s: %w", address, err)
	}
	port, err := l.network.DialUDP(remote)
	if err != nil {
		return nil, err
	}
	return l.openUDP(port, remote)
}

// resolveUDP prefers IPv4, as package net does: with no handshake, nothing shows which family would work.
func (l *Loop) resolveUDP(t *scheduler.Task, to driver.Address) (netip.AddrPort, error) {
	if to.Network == driver.SystemdUDP {
		return netip.AddrPort{}, errors.New("a socket from systemd can only be listened on")
	}
	host, portText, _ := net.SplitHostPort(to.Name) // it has been parsed
	ip, err := netip.ParseAddr(host)
	if host == "" && to.Family == "6" {
		ip = netip.IPv6Loopback()
	} else if host == "" {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if err != nil {
		var found []netip.Addr
		if err := t.Offload(func(ctx context.Context) (err error) {
			ctx, cancel := context.WithTimeout(ctx, l.cfg.DialTimeout)
			defer cancel()
			found, err = net.DefaultResolver.LookupNetIP(ctx, "ip"+to.Family, host)
			return err
		}); err != nil {
			return netip.AddrPort{}, err
		}
		ip = found[max(slices.IndexFunc(found, func(a netip.Addr) bool { return a.Unmap().Is4() }), 0)]
	}
	port, _ := strconv.ParseUint(portText, 10, 16)
	if port == 0 {
		return netip.AddrPort{}, errors.New("the port cannot be 0")
	}
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), nil
}

// ListenUDP returns a socket that exchanges datagrams with any address; ":0" gives it a port of its own.
// It is loop-only. A host name in address is looked up at once, which blocks. Package server has listeners that serve several loops.
func (l *Loop) ListenUDP(address string) (*UDPConn, error) {
	port, err := driver.ListenUDP(l.network, address, driver.Unshared)
	if err != nil {
		return nil, err
	}
	return l.openUDP(port, netip.AddrPort{})
}

func (l *Loop) openUDP(port driver.DatagramPort, remote netip.AddrPort) (*UDPConn, error) {
	socket, err := l.udp.Open(port, metrics.LoopSockets)
	if err != nil {
		return nil, err
	}
	c := &UDPConn{loop: l, socket: socket, remote: remote}
	if resources := l.core.Resources(); resources != nil {
		c.record = resources.Begin(tracking.Connection, "udp "+socket.Addr().String())
	}
	socket.Receiver = (*udpEvents)(c)
	socket.CountKernelDrops()
	socket.SetReading(true)
	return c, nil
}

func (l *Loop) mayAwaitUDP(t *scheduler.Task) error {
	if err := tasks.BeginAwait(t); err != nil || t.Loop() == l.Loop {
		return err
	}
	return l.core.LogMistake(errOtherLoops)
}

// LocalAddr returns the bound address.
func (c *UDPConn) LocalAddr() netip.AddrPort { return c.socket.Addr() }

// RemoteAddr returns the address that was dialled, or else the zero value.
func (c *UDPConn) RemoteAddr() netip.AddrPort { return c.remote }

// Write queues a copy of p as one datagram for the address that was dialled. It never awaits: the datagram leaves with the
// others of this turn. It fails with [ErrClosed], with [syscall.EMSGSIZE] if p is too long for a
// datagram, or with [scheduler.ErrQueueFull]. An error of the network goes to the reader.
func (c *UDPConn) Write(p []byte) error {
	if !c.remote.IsValid() {
		return errNotDialled
	}
	return c.socket.Write(p, c.remote, netip.Addr{})
}

// WriteTo is Write for a socket from [Loop.ListenUDP]. An error of the network is logged.
func (c *UDPConn) WriteTo(p []byte, to netip.AddrPort) error {
	if c.remote.IsValid() {
		return errDialled
	}
	return c.socket.WriteTo(p, to)
}

// Read awaits the next datagram, which is the caller's to keep. Datagrams get lost, so it gives up after timeout, with an error that
// matches [os.ErrDeadlineExceeded]; 0 means never. On a dialled socket it also returns what the network reports, such
// as [syscall.ECONNREFUSED] for a closed port. Neither those errors nor t's cancellation close the socket or lose a datagram.
func (c *UDPConn) Read(t *scheduler.Task, timeout time.Duration) ([]byte, error) {
	data, _, err := c.ReadFrom(t, timeout)
	return data, err
}

// ReadFrom is Read that also returns the sender.
func (c *UDPConn) ReadFrom(t *scheduler.Task, timeout time.Duration) ([]byte, netip.AddrPort, error) {
	err := c.loop.mayAwaitUDP(t)
	if err == nil && !c.readable() {
		err = c.awaitReadable(t, timeout)
	}
	switch {
	case err != nil:
	case c.closeCause != nil:
		err = c.closeCause
	case c.handler != nil:
		err = errHasHandler
	case c.inbox.Len() == 0:
		err, c.failure = c.failure, nil
	default:
		d := c.inbox.Pop()
		if c.inbox.Len() == 0 {
			c.socket.SetReading(true)
		}
		return d.data, d.from, nil
	}
	return nil, netip.AddrPort{}, err
}

func (c *UDPConn) readable() bool {
	return c.inbox.Len() > 0 || c.failure != nil || c.closeCause != nil || c.handler != nil
}

func (c *UDPConn) awaitReadable(t *scheduler.Task, timeout time.Duration) error {
	overdue := false
	if timeout != 0 {
		var timer *scheduler.Timer
		hadGrace := false
		timer = c.loop.SetTimeout(timeout, func() {
			// The datagram may have arrived while the loop was stalled.
			if grace := c.loop.core.StallGrace(hadGrace); grace > 0 {
				hadGrace = true
				timer.Reset(grace)
				return
			}
			overdue = true
			tasks.Wake(t)
		})
		defer timer.Stop()
	}
	err := c.changed.Until(t, func() bool { return overdue || c.readable() })
	if err == nil && !c.readable() {
		return errNoReply
	}
	return err
}

// OnDatagram has fn called with each datagram, and each error that Read would return, in place of Read. data is
// borrowed until fn returns, so this costs no allocation. fn is a callback, and cannot await. It is not called after Close.
func (c *UDPConn) OnDatagram(fn func(data []byte, from netip.AddrPort, err error)) {
	c.handler = fn
	c.changed.Wake()
	c.loop.core.Pend(seam.Func(c.callWithWaiting))
}

// callWithWaiting gives the handler what would have waited for a reader.
func (c *UDPConn) callWithWaiting() {
	for c.handler != nil && c.inbox.Len() > 0 {
		c.current = c.inbox.Pop()
		c.loop.core.Invoke((*udpEvents)(c))
	}
	if c.handler != nil && c.failure != nil {
		c.current, c.failure = arrivedDatagram{err: c.failure}, nil
		c.loop.core.Invoke((*udpEvents)(c))
	}
	c.socket.SetReading(true)
}

// Close sends what is queued, if the kernel has room, and closes the socket. Readers get [ErrClosed].
func (c *UDPConn) Close() {
	if !c.loop.core.OnLoop() {
		c.loop.core.Deliver(seam.Func(c.Close))
		return
	}
	c.socket.Close(ErrClosed)
}

// udpEvents is a UDPConn as a [datagram.Receiver], and as the callback that calls its handler.
type udpEvents UDPConn

func (e *udpEvents) Received(batch []driver.Datagram) {
	for i := 0; i < len(batch) && e.closeCause == nil; i++ {
		if d := &batch[i]; e.handler == nil || e.inbox.Len() > 0 {
			e.inbox.Push(arrivedDatagram{data: bytes.Clone(d.Data), from: d.Peer})
		} else {
			e.current = arrivedDatagram{data: d.Data, from: d.Peer}
			e.loop.core.Call(e)
			e.socket.FlushIfDue()
		}
	}
	e.changed.Wake()
	e.loop.core.Settle() // readers that are waiting empty the inbox, which saves a pause
	if e.inbox.Len() >= driver.Batch {
		e.socket.SetReading(false)
	}
}

func (e *udpEvents) Run() {
	d := e.current
	e.current = arrivedDatagram{}
	e.handler(d.data, d.from, d.err)
}

func (e *udpEvents) Failed(err error) {
	if !e.remote.IsValid() {
		e.socket.LogFailure(err)
		return
	}
	if e.handler != nil && e.failure == nil {
		e.loop.core.Pend(seam.Func((*UDPConn)(e).callWithWaiting))
	}
	e.failure = &net.OpError{Op: "read", Net: "udp", Addr: net.UDPAddrFromAddrPort(e.remote), Err: err}
	e.changed.Wake()
}

func (e *udpEvents) Closed(cause error) {
	if e.loop.core.Stopped() != nil && !errors.Is(cause, ErrClosed) {
		e.record.Abandon()
	}
	e.record.End()
	e.closeCause, e.handler, e.inbox = cause, nil, list.Ring[arrivedDatagram]{}
	e.changed.Wake()
}
