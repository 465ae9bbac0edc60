package bench

import (
	"net"
	"net/netip"
	"time"

	"github.com/rota/rota/bench/internal/reply"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// retryDelay keeps a closed loop from spinning on a server that is down.
	retryDelay = 10 * time.Millisecond
	// closeTimeout is how long a server gets to close its end.
	closeTimeout = time.Second
)

func (c *client) dial() {
	c.phase = dialling
	if c.plan.target.protocol == protocolUDP {
		c.dialUDP()
		return
	}
	c.connect().OnSettled(c.dialled)
}

func (w *worker) remoteAddress() string {
	if w.address.IsValid() {
		return w.address.String()
	}
	return w.plan.target.address()
}

// peer returns the address that the client is connected to.
func (c *client) peer() (address netip.AddrPort) {
	if c.udp != nil {
		return c.udp.conn.RemoteAddr()
	}
	if remote, ok := c.conn.RemoteAddr().(*net.TCPAddr); ok {
		address = remote.AddrPort()
	}
	return address
}

func (w *worker) connect() *scheduler.Future[*reactor.Conn] {
	address := w.remoteAddress()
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
	defer c.proceed(now)
	if err != nil {
		c.fail(err)
		return
	}
	c.conn = conn
	if c.plan.HTTP2 {
		c.startHTTP2(conn)
		return
	}
	var upgrade []byte
	conn.SetHandler(c)
	c.replies, upgrade = c.plan.scripts[0].open()
	if upgrade == nil {
		c.becomeReady(now)
		return
	}
	c.phase = upgrading
	c.setTimeout(c.plan.Timeout)
	c.put(upgrade)
}

func (c *client) becomeReady(now time.Duration) {
	c.phase = ready
	c.counters.reconnects++
	c.opener.settled(c.peer(), nil)
	for range c.pending.Len() {
		request := c.pending.Pop()
		request.sent = now
		c.pending.Push(request)
	}
	c.send(c.pending.Len(), now)
}

// fail ends the connection, or the attempt at one, and fails every pending request.
func (c *client) fail(err error) {
	c.failPending(err)
	wasReady := c.phase == ready
	if conn := c.detach(); conn != nil {
		conn.Abort(err)
	}
	if wasReady {
		return
	}
	c.opener.settled(netip.AddrPort{}, err)
	c.backOff()
}

func (c *client) backOff() {
	if c.plan.Rate == 0 {
		c.phase = backingOff
		c.loop.SetTimeout(retryDelay, c.endBackoff)
	}
}

// lose follows the server's end of the connection. Some servers close after each reply without saying so, and
// the requests that were on their way then go on the next connection. A close at any other point fails them.
func (c *client) lose(err error) {
	_, isHTTP := c.replies.(*reply.HTTP)
	if isHTTP && c.answered == 1 && !c.inReply {
		c.detach().Abort(err)
	} else {
		c.fail(err)
	}
}

func (c *client) failPending(err error) {
	for c.pending.Len() > 0 {
		c.countFailure(c.pending.Pop(), err, c.phase == dialling && c.plan.TLS != nil)
	}
}

func (c *client) endBackoff() {
	c.phase = disconnected
	if c.udp != nil {
		c.phase = ready
	}
	if now, running := c.clock(); running {
		c.proceed(now)
	}
}

// closeGracefully closes the connection without a reset. A server that said it would close goes first,
// because the side that does so cannot use its port again for a while.
func (c *client) closeGracefully(announced bool) {
	if c.http2 != nil {
		c.http2.close()
		return
	}
	if c.written == 0 {
		c.put(c.plan.scripts[0].closeFrame)
	}
	conn := c.detach()
	if !announced {
		conn.Close()
		return
	}
	if c.closing != nil {
		c.closing.Close()
	}
	c.closing = conn
	conn.SetReadTimeout(closeTimeout)
}

func (c *client) detach() (conn *reactor.Conn) {
	conn = c.conn
	if conn != nil {
		conn.SetHandler(reactor.Funcs{})
	}
	c.forgetConn()
	return conn
}

func (c *client) forgetConn() {
	c.phase, c.conn, c.http2, c.timeoutSet, c.outbox = disconnected, nil, nil, false, outbox{}
	c.answered, c.inReply = 0, false
}
