package websocket

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"

	"github.com/gobwas/ws"
	"github.com/valyala/bytebufferpool"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// Conn is a WebSocket. Any goroutine may send to it or close it, and never waits for the loop. State,
// Subscribe and awaits belong to its loop. It is never reused, so one that is kept after it closed only gives errors.
type Conn[S any] struct {
	// State is the handler's own, and starts as what Accept returned.
	State S

	tcp         *server.Conn[Conn[S]]
	endpoint    *endpoint[S]
	subprotocol string
	partial     *Message // whose last fragment has not been handled; nil between messages
	cause       error
	timer       *scheduler.Timer // for the next step in closing

	sending     sync.Mutex  // keeps frames apart, and guards closeSent against other goroutines
	closeQueued atomic.Bool // another goroutine has called Close

	handling   bool // Open or Message is running
	draining   bool
	closeSent  bool // nothing more may be sent
	discarding bool // nor is any further message handled
}

func connOf[S any](tcp *server.Conn[Conn[S]]) *Conn[S] {
	if tcp.State.tcp == nil { // only once, as other goroutines read it
		tcp.State.tcp = tcp
	}
	return &tcp.State
}

func (c *Conn[S]) raw() *reactor.Conn { return seam.Open(c.tcp).Raw }

func (c *Conn[S]) onLoop() bool { return tasks.Core(c.raw().Loop().Loop).OnLoop() }

// Send queues a copy of m. It never awaits. more is false once the output has passed the
// high watermark: m was still accepted, but the caller should wait for drain. Text that is
// not UTF-8 is refused with [server.ErrBadFrame], and the connection stays open. Once a
// Close frame has been sent, the error is [reactor.ErrClosed].
func (c *Conn[S]) Send(m Message) (more bool, err error) {
	op, err := m.opCode()
	if err != nil {
		return false, err
	}
	return c.send(op, m.Data)
}

func (c *Conn[S]) send(op ws.OpCode, payload []byte) (more bool, err error) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.closeSent || c.closeQueued.Load() {
		return false, reactor.ErrClosed
	}
	return c.writeFrame(op, payload)
}

var frameBuffers bytebufferpool.Pool

func (c *Conn[S]) writeFrame(op ws.OpCode, payload []byte) (more bool, err error) {
	if !c.onLoop() { // in one write, or the loop could put a published message after the header
		buf := frameBuffers.Get()
		defer frameBuffers.Put(buf)
		if buf.B, err = appendHeader(buf.B, op, len(payload)); err != nil {
			return false, err
		}
		buf.B = append(buf.B, payload...)
		return c.tcp.Write(buf.B)
	}
	if err := writeHeader((*output[S])(c), op, len(payload)); err != nil {
		return false, err
	}
	return c.tcp.Write(payload)
}

type output[S any] Conn[S]

func (o *output[S]) Write(p []byte) (int, error) {
	_, err := o.tcp.Write(p)
	return len(p), err
}

// WaitDrain is [server.Conn.WaitDrain].
func (c *Conn[S]) WaitDrain(t *scheduler.Task) error {
	if c.onLoop() && c.closeSent {
		return reactor.ErrClosed
	}
	return c.tcp.WaitDrain(t)
}

// Subscribe has each message that is published to topic sent as text, or as
// [Handler.BinaryTopics] says, until Unsubscribe or the start of closing.
func (c *Conn[S]) Subscribe(topics *server.Topics, topic string) error {
	if c.onLoop() && c.closeSent {
		return reactor.ErrClosed
	}
	return c.tcp.Subscribe(topics, topic)
}

// Unsubscribe ends a subscription, if there is one.
func (c *Conn[S]) Unsubscribe(topics *server.Topics, topic string) { c.tcp.Unsubscribe(topics, topic) }

// Subprotocol returns the one that was agreed, or "".
func (c *Conn[S]) Subprotocol() string { return c.subprotocol }

// Task returns the task of the running Open, Message or Close, which is valid until that returns.
func (c *Conn[S]) Task() *scheduler.Task { return c.tcp.Task() }

// Worker returns the connection's worker.
func (c *Conn[S]) Worker() *cluster.Worker { return c.tcp.Worker() }

// RemoteAddr returns the client's address.
func (c *Conn[S]) RemoteAddr() net.Addr { return c.tcp.RemoteAddr() }

// TLS is [server.Conn.TLS].
func (c *Conn[S]) TLS() *tls.ConnectionState { return c.tcp.TLS() }
