package bench

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/rota/rota/bench/internal/reply"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/reactor"
)

// phase is the state of a client's connection. It moves down the list, may skip
// upgrading and backingOff, and returns to disconnected from any of them.
type phase uint8

const (
	disconnected phase = iota // until it is given a request
	dialling
	upgrading // until the server agrees to WebSocket, or sends its HTTP/2 settings
	ready
	backingOff // after it failed to connect
)

// pendingRequest is a request that awaits its outcome.
type pendingRequest struct {
	start    time.Duration // its latency counts from here
	sent     time.Duration // its timeout counts from here
	script   uint16        // its index in the plan
	stage    uint8         // it is counted only in the stage that issued it
	refusals uint8         // of its HTTP/2 streams
}

// client is one of a run's connections, and those that replace it. It belongs to its worker's loop.
type client struct {
	*worker
	phase   phase
	conn    *reactor.Conn
	replies reply.Reader
	closing *reactor.Conn // the previous connection, until the server closes it

	http2      *http2Conn   // handles conn, if that speaks HTTP/2
	http2Conns []*http2Conn // that one, and earlier ones that are finishing their streams

	udp *udpSocket // in place of conn

	pending    list.Ring[pendingRequest] // without those that have an HTTP/2 stream, and datagrams in flight
	depth      int                       // how many requests it may have in flight
	isFree     bool                      // it is among the worker's free clients
	timeoutSet bool                      // the connection has a read timeout
	answered   int                       // whole replies on the connection
	inReply    bool                      // bytes have come since the last of those
	outbox
}

func (c *client) hasRoom() bool {
	inFlight := c.pending.Len()
	for _, h := range c.http2Conns {
		inFlight += h.session.Len()
	}
	if c.udp != nil {
		inFlight += len(c.udp.inFlight)
	}
	return inFlight < c.depth && c.phase != backingOff
}

// issue sends a request, after connecting if need be.
func (c *client) issue(request pendingRequest) {
	c.pending.Push(request)
	switch c.phase {
	case ready:
		c.send(1, request.sent)
	case disconnected:
		c.dial()
	}
}

// send writes the newest pending requests, and starts the timeout.
func (c *client) send(requests int, now time.Duration) {
	if c.http2 != nil {
		c.http2.send(now)
		return
	}
	if c.udp != nil {
		c.udp.send()
		return
	}
	if !c.timeoutSet {
		c.setTimeout(c.plan.Timeout)
	}
	for i := c.pending.Len() - requests; i < c.pending.Len(); i++ {
		c.unwritten.Push(c.pending.At(i).script)
	}
	c.write()
}

func (c *client) setTimeout(d time.Duration) {
	c.timeoutSet = true
	c.conn.SetReadTimeout(d)
}

// OnData sends no request until it has read all of p, so that a surplus reply is not taken for the next one's.
func (c *client) OnData(conn *reactor.Conn, p []byte) {
	now, running := c.clock()
	if !running {
		return
	}
	c.counters.bytesReceived += int64(len(p))
	for len(p) > 0 && c.conn == conn {
		if replies, isHTTP := c.replies.(*reply.HTTP); isHTTP && c.pending.Len() > 0 {
			replies.Bodiless = c.plan.scripts[c.pending.At(0).script].method == http.MethodHead
		}
		n, event, err := c.replies.Next(p)
		if err != nil {
			c.reject(err)
			break
		}
		p, c.inReply = p[n:], event.Kind != reply.Whole
		c.handle(event, now)
	}
	c.proceed(now)
}

func (c *client) handle(event reply.Event, now time.Duration) {
	switch event.Kind {
	case reply.Whole:
		if c.pending.Len() == 0 {
			c.reject(reply.ErrBad)
			return
		}
		request := c.pending.Pop()
		c.countReply(request, event.Status, now)
		c.answered++
		if event.Last || c.plan.scripts[request.script].single {
			c.closeGracefully(event.Last)
		}
	case reply.Opened:
		c.becomeReady(now)
	case reply.Ping:
		c.pong(c.replies.(*reply.WebSocket).Ping())
	case reply.Closed:
		c.failPending(errServerClosed)
		c.closeGracefully(false)
	}
}

func (c *client) reject(err error) {
	if c.phase == ready && c.pending.Len() == 0 {
		c.counters.unsolicited++
	}
	c.fail(err)
}

// proceed runs after each event. It reconnects for requests that outlived their connection, and asks for more.
func (c *client) proceed(now time.Duration) {
	if c.phase == disconnected && c.pending.Len() > 0 {
		c.dial()
	}
	c.markFree(c)
	c.dispatch(now)
}

func (c *client) OnEnd(conn *reactor.Conn) {
	if now, running := c.clock(); running {
		c.handle(c.replies.End(), now)
		if c.conn == conn {
			c.lose(errServerClosed)
		}
		c.proceed(now)
	}
}

func (c *client) OnClose(_ *reactor.Conn, err error) {
	if now, running := c.clock(); running {
		c.lose(cmp.Or(err, errServerClosed))
		c.proceed(now)
	}
}

// OnTimeout checks the oldest pending request, so that requests need no timers of their own.
func (c *client) OnTimeout(*reactor.Conn) {
	now, running := c.clock()
	switch c.timeoutSet = false; {
	case !running:
		return
	case c.phase == upgrading:
		c.fail(fmt.Errorf("%w: %w", reply.ErrUpgrade, reactor.ErrReadTimeout))
	case c.pending.Len() == 0:
	case now-c.pending.At(0).sent < c.plan.Timeout:
		c.setTimeout(c.pending.At(0).sent + c.plan.Timeout - now)
	default:
		c.fail(errTimeout)
	}
	c.proceed(now)
}
