// Package netconn makes a loop's connection a blocking [net.Conn]. The loop still
// does the I/O, so its TLS, its limits and its stop all go on applying.
package netconn

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/blocking/handoff"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
)

// internals serves the calls that are given a connection, which knows its own loop.
var internals = seam.Open(new(reactor.Loop))

// Conn is safe from any goroutine. As with a socket, a write returns once its
// bytes are queued, and Close still sends them.
type Conn struct {
	events        Events
	in            handoff.Inbox
	out           handoff.Outbox
	local, remote net.Addr
	closed        atomic.Bool
}

// New is loop-only. Make the second result raw's handler.
func New(raw *reactor.Conn) (*Conn, *Events) {
	c := &Conn{local: raw.LocalAddr(), remote: raw.RemoteAddr()}
	c.events = Events{conn: c, raw: raw}
	c.out.Reader = (*outReader)(c)
	c.in.Emptied = func() { c.onLoop(func() { c.events.OnData(raw, nil) }) }
	raw.SetReadTimeout(0)
	internals.Streamed(raw, true)
	return c, &c.events
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	return n, c.describe("read", err)
}

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	return n, c.describe("write", err)
}

// CloseWrite sends what was written, then FIN.
func (c *Conn) CloseWrite() error {
	c.out.Fail(net.ErrClosed)
	c.onLoop(c.events.closeWrite)
	return c.errIfClosed("close")
}

// Close implements [net.Conn].
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return c.errIfClosed("close")
	}
	c.in.Fail(net.ErrClosed)
	c.out.Fail(net.ErrClosed)
	c.onLoop(c.events.close)
	return nil
}

// Reset aborts c. It is no method, so that those who are given c do not find it.
func Reset(c *Conn) { c.onLoop(func() { c.events.raw.Abort(net.ErrClosed) }) }

// LocalAddr implements [net.Conn].
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr implements [net.Conn].
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error {
	c.in.SetDeadline(t)
	return c.SetWriteDeadline(t)
}

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.in.SetDeadline(t)
	return c.errIfClosed("set")
}

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.out.SetDeadline(t)
	return c.errIfClosed("set")
}

func (c *Conn) errIfClosed(op string) error {
	if c.closed.Load() {
		return c.describe(op, net.ErrClosed)
	}
	return nil
}

// describe gives err the shape that package net's have, which servers look for.
func (c *Conn) describe(op string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return &net.OpError{Op: op, Net: c.remote.Network(), Source: c.local, Addr: c.remote, Err: err}
}

// onLoop does nothing once the loop has ended, by when the connection has closed.
func (c *Conn) onLoop(fn func()) { tasks.Core(c.events.raw.Loop().Loop).Deliver(seam.Func(fn)) }

type outReader Conn

func (r *outReader) Announce() { tasks.Core(r.events.raw.Loop().Loop).Deliver(r) }
func (r *outReader) Run()      { r.events.sendIfRoom() }
