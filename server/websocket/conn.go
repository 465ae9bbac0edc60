package websocket

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"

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
	partial     *[]byte // the fragments so far of a message, as they arrived; nil between messages
	outbox      *outbox // nil unless a message waits to be compressed
	cause       error
	timer       *scheduler.Timer // for the next step in closing

	// These are about the message that is arriving.
	checked            int // how many of its bytes were found to be valid
	binary, compressed bool
	checkCost          uint8 // see freeChecks

	windowBits uint8 // of the compression that was agreed, or 0

	sending     sync.Mutex  // keeps frames apart, and guards closeSent and outbox against other goroutines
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

func (c *Conn[S]) debug() bool { return tasks.Core(c.raw().Loop().Loop).Debug() }

// WaitDrain is [server.Conn.WaitDrain]. It also awaits the compression of what was sent.
func (c *Conn[S]) WaitDrain(t *scheduler.Task) error {
	if c.onLoop() {
		if err := c.awaitOutbox(t); err != nil {
			return err
		}
		if c.closeSent {
			return reactor.ErrClosed
		}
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
