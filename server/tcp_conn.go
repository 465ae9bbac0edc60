package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

type connHidden = seam.Hidden[connInternals] //nolint:unused // reached through package seam

// connInternals is what this package's subpackages need, and users do not.
type connInternals struct{ Raw *reactor.Conn } //nolint:unused // reached through package seam

// Conn is a connection served by a [TCPHandler]. Any goroutine may write to it or close it, and never
// waits for the loop, which acts on that in order. State belongs to the loop. A Conn is never
// reused, so one that is kept after it closed only gives errors.
type Conn[S any] struct {
	// State is the handler's own, and starts as S's zero value.
	State S

	connHidden    //nolint:unused // reached through package seam
	raw           *reactor.Conn
	service       *tcpService[S]
	session       *tcpSession[S]                 // nil while idle
	task          atomic.Pointer[scheduler.Task] // the session's, while it runs
	cause         error
	quiet         *scheduler.Timer // the read timeout's stand-in once the peer has half-closed
	subscriptions subscriptions
	idles         uint32 // IdleTimeouts since the last input
	// halfClosed is set by CloseWrite, and stopped once no more frames may be handled.
	halfClosed, stopped bool
	opened, drained     bool // Open, or Draining, was called
	idle                bool // Idle is due
	stays               bool // Save was called, so it cannot move any more
	disowned            bool // its state has left this process, or was never restored in it, so Close is not called
	// Each of these is an event that has arrived, and whether the handler has had it.
	ended, endHandled    bool
	closed, closeHandled bool
}

// Write queues a copy of p, unframed. It never awaits. more is false once the
// output has passed the high watermark; see [reactor.Conn.Write].
func (c *Conn[S]) Write(p []byte) (more bool, err error) { return c.raw.Write(p) }

var frameBuffers bytebufferpool.Pool

// WriteFrame is Write for one frame of the handler's framing. If the framing
// refuses it, nothing is written and the connection stays open.
func (c *Conn[S]) WriteFrame(frame []byte) (more bool, err error) {
	if c.service.Framing == nil {
		return c.raw.Write(frame)
	}
	buf := frameBuffers.Get()
	defer frameBuffers.Put(buf)
	if buf.B, err = c.service.Framing.Append(buf.B, frame); err != nil {
		return false, err
	}
	return c.raw.Write(buf.B)
}

// WaitDrain awaits room to write, and returns at once if there is some. It fails
// if the connection can no longer be written to, or if t is cancelled.
func (c *Conn[S]) WaitDrain(t *scheduler.Task) error { return c.raw.WaitDrain(t) }

// PostWrite is Write for any goroutine; see [reactor.Conn.PostWrite].
func (c *Conn[S]) PostWrite(p []byte, done func(error)) error { return c.raw.PostWrite(p, done) }

// CloseWrite sends what is queued, then FIN. Frames still arrive, and the
// connection closes once the peer has finished too and they are all handled.
func (c *Conn[S]) CloseWrite() {
	if !c.onLoop() {
		c.forward(c.CloseWrite)
		return
	}
	c.halfClosed = true
	c.subscriptions.clear()
	c.raw.CloseWrite()
}

// Close sends what is queued and ends the connection in order. No further frame is handled.
func (c *Conn[S]) Close() {
	if !c.onLoop() {
		c.forward(c.Close)
		return
	}
	c.stop()
	c.raw.Close()
}

// Abort drops what is queued and resets the connection. The handler's Close gets cause.
func (c *Conn[S]) Abort(cause error) {
	if !c.onLoop() {
		c.forward(func() { c.Abort(cause) })
		return
	}
	if c.outlivesSocket() { // which may be gone, and unable to carry the cause
		c.cause = cmp.Or(c.cause, cause, reactor.ErrAborted)
	}
	c.stop()
	c.raw.Abort(cause)
}

// Task returns the task of the running Open, Restore, Frame, Idle, End or Close, which is valid until that
// returns. It is cancelled when the connection closes, except in Close. With none running, its awaits fail.
func (c *Conn[S]) Task() *scheduler.Task {
	// The second look shows that the session, which may be ending, will find the task exposed and not reuse it.
	if t := c.task.Load(); t != nil && tasks.Expose(t) == c.task.Load() {
		return t
	}
	_ = c.service.core.LogMistake(errNoTask)
	return tasks.Ended(c.raw.Loop().Loop)
}

var errNoTask = errors.New("server: Conn.Task was called outside Open, Frame, Idle, End and Close: start a task with Worker.Go")

func (c *Conn[S]) onLoop() bool { return c.service.core.OnLoop() }

// forward has the loop make a call that came from another goroutine.
func (c *Conn[S]) forward(call func()) { c.service.core.Deliver(seam.Func(call)) }

// Worker returns the connection's worker. It is safe from any goroutine.
func (c *Conn[S]) Worker() *cluster.Worker { return c.service.worker }

// LocalAddr returns this end's address. It may be nil once the connection has closed.
func (c *Conn[S]) LocalAddr() net.Addr { return c.raw.LocalAddr() }

// RemoteAddr returns the peer's address.
func (c *Conn[S]) RemoteAddr() net.Addr { return c.raw.RemoteAddr() }

// TLS is [reactor.Conn.TLS].
func (c *Conn[S]) TLS() *tls.ConnectionState { return c.raw.TLS() }

// SetNoDelay is [reactor.Conn.SetNoDelay].
func (c *Conn[S]) SetNoDelay(noDelay bool) error { return c.raw.SetNoDelay(noDelay) }

// SetKeepAlive is [reactor.Conn.SetKeepAlive].
func (c *Conn[S]) SetKeepAlive(period time.Duration) error { return c.raw.SetKeepAlive(period) }
