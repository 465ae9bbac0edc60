package bench

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rota/rota/bench/internal/reply"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/reactor"
)

// phase is the state of a client's connection. It moves down the list, may skip
// upgrading and resting, and returns to disconnected from any of them.
type phase uint8

const (
	disconnected phase = iota // until it is given a request
	dialling
	upgrading
	ready
	resting // after it failed to connect
)

// flight is a request that awaits its outcome.
type flight struct {
	start time.Duration // of its latency
	sent  time.Duration // the start of its time-out
}

// client is one of a run's connections, and those that replace it. It belongs to its worker's loop.
type client struct {
	*worker
	phase   phase
	conn    *reactor.Conn
	replies reply.Reader
	parting *reactor.Conn // the last one, which the server should close

	flights   list.Ring[flight]
	uncounted int  // of the first flights, which belong to the warm-up
	offered   bool // it is among the worker's free clients
	watching  bool // a read timeout is set
	outbox
}

func (c *client) hasRoom() bool { return c.flights.Len() < c.plan.Pipeline && c.phase != resting }

// launch sends a request, after connecting if need be.
func (c *client) launch(start, now time.Duration) {
	c.flights.Push(flight{start, now})
	switch c.phase {
	case ready:
		c.send(1)
	case disconnected:
		c.dial()
	}
}

// send begins the time-out and the writing of so many of the last flights.
func (c *client) send(requests int) {
	if !c.watching {
		c.watch(c.plan.Timeout)
	}
	c.unwritten += requests
	c.write()
}

func (c *client) watch(d time.Duration) {
	c.watching = true
	c.conn.SetReadTimeout(d)
}

// OnData sends no request until it has read all of p, so that a surplus reply is not taken for the next one's.
func (c *client) OnData(conn *reactor.Conn, p []byte) {
	now, running := c.clock()
	if !running {
		return
	}
	c.ledger.bytesReceived += int64(len(p))
	for len(p) > 0 && c.conn == conn {
		n, event, err := c.replies.Next(p)
		if err != nil {
			c.reject(err)
			break
		}
		p = p[n:]
		c.handle(event, now)
	}
	c.carryOn(now)
}

func (c *client) handle(event reply.Event, now time.Duration) {
	switch event.Kind {
	case reply.Whole:
		if c.flights.Len() == 0 {
			c.reject(reply.ErrBad)
			return
		}
		if start, counted := c.land(); counted {
			c.ledger.statuses[event.Status]++
			c.tally.addReply(event.Status, now-start)
		}
		if event.Last || c.plan.single {
			c.part(event.Last)
		}
	case reply.Opened:
		c.becomeReady(now)
	case reply.Ping:
		c.pong(c.replies.(*reply.WebSocket).Ping())
	case reply.Closed:
		c.failFlights(errServerClosed)
		c.part(false)
	}
}

// land ends the oldest flight.
func (c *client) land() (start time.Duration, counted bool) {
	start = c.flights.Pop().start
	if c.uncounted > 0 {
		c.uncounted--
		return start, false
	}
	c.landed++
	return start, true
}

func (c *client) reject(err error) {
	if c.phase == ready && c.flights.Len() == 0 {
		c.ledger.unsolicited++
	}
	c.fail(err)
}

// carryOn ends each event. Flights that outlived their connection go out on the next.
func (c *client) carryOn(now time.Duration) {
	if c.phase == disconnected && c.flights.Len() > 0 {
		c.dial()
	}
	c.offer(c)
	c.dispatch(now)
}

func (c *client) OnEnd(conn *reactor.Conn) {
	if now, running := c.clock(); running {
		if c.handle(c.replies.End(), now); c.conn == conn {
			c.fail(errServerClosed)
		}
		c.carryOn(now)
	}
}

func (c *client) OnClose(_ *reactor.Conn, err error) {
	if now, running := c.clock(); running {
		c.fail(cmp.Or(err, errServerClosed))
		c.carryOn(now)
	}
}

// OnTimeout looks at the oldest flight, which spares every request the setting of a timer.
func (c *client) OnTimeout(*reactor.Conn) {
	now, running := c.clock()
	switch c.watching = false; {
	case !running:
		return
	case c.phase == upgrading:
		c.fail(fmt.Errorf("%w: %w", reply.ErrUpgrade, reactor.ErrReadTimeout))
	case c.flights.Len() == 0:
	case now-c.flights.At(0).sent < c.plan.Timeout:
		c.watch(c.flights.At(0).sent + c.plan.Timeout - now)
	default:
		c.fail(errTimeout)
	}
	c.carryOn(now)
}
