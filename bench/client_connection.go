package bench

import (
	"errors"
	"time"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// restTime keeps a closed loop from spinning on a server that is down.
	restTime = 10 * time.Millisecond
	// partingTime is how long a server gets to close its end.
	partingTime = time.Second
)

func (c *client) dial() {
	c.phase = dialling
	c.connect().OnSettled(c.dialled)
}

func (w *worker) connect() *scheduler.Future[*reactor.Conn] {
	address := w.plan.target.address()
	if w.address.IsValid() {
		address = w.address.String()
	}
	if w.plan.TLS == nil {
		return w.loop.Dial(w.ctx, address, nil)
	}
	return w.loop.DialTLS(w.ctx, address, w.plan.TLS, nil)
}

func (c *client) dialled(conn *reactor.Conn, err error) {
	now, running := c.clock()
	if !running {
		return
	}
	defer c.carryOn(now)
	if err != nil {
		c.fail(err)
		return
	}
	var upgrade []byte
	c.conn = conn
	conn.SetHandler(c)
	if c.replies, upgrade = c.plan.open(); upgrade == nil {
		c.becomeReady(now)
		return
	}
	c.phase = upgrading
	c.watch(c.plan.Timeout)
	c.put(upgrade)
}

func (c *client) becomeReady(now time.Duration) {
	c.phase = ready
	c.ledger.reconnects++
	c.opener.settled(c.conn, nil)
	for range c.flights.Len() {
		c.flights.Push(flight{c.flights.Pop().start, now})
	}
	c.send(c.flights.Len())
}

// fail ends the connection, or the attempt at one, and with it every flight.
func (c *client) fail(err error) {
	c.failFlights(err)
	wasReady := c.phase == ready
	if conn := c.detach(); conn != nil {
		conn.Abort(err)
	}
	if wasReady {
		return
	}
	c.opener.settled(nil, err)
	if c.plan.Rate == 0 {
		c.phase = resting
		c.loop.SetTimeout(restTime, c.rested)
	}
}

func (c *client) failFlights(err error) {
	for c.flights.Len() > 0 {
		switch _, counted := c.land(); {
		case !counted:
		case errors.Is(err, errTimeout):
			c.tally.Timeouts++
		default:
			c.tally.ConnectionErrors++
			c.ledger.causes[causeOf(err, c.phase == dialling && c.plan.TLS != nil)]++
		}
	}
}

func (c *client) rested() {
	c.phase = disconnected
	if now, running := c.clock(); running {
		c.carryOn(now)
	}
}

// part ends the connection in order. A server that said it would close goes first,
// because the side that does so cannot use its port again for a while.
func (c *client) part(announced bool) {
	if c.written == 0 {
		c.put(c.plan.farewell)
	}
	conn := c.detach()
	if !announced {
		conn.Close()
		return
	}
	if c.parting != nil {
		c.parting.Close()
	}
	c.parting = conn
	conn.SetReadTimeout(partingTime)
}

func (c *client) detach() (conn *reactor.Conn) {
	if conn = c.conn; conn != nil {
		conn.SetHandler(reactor.Funcs{})
	}
	c.phase, c.conn, c.watching, c.outbox = disconnected, nil, false, outbox{}
	return conn
}
