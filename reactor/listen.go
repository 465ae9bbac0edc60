package reactor

import (
	"fmt"
	"net"
	"slices"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/acceptor"
)

// Listener accepts connections for one loop. Package cluster has listeners with
// limits that serve several.
type Listener struct {
	loop     *Loop
	addr     net.Addr
	acceptor *acceptor.Acceptor
	open     func(*Conn) Handler
}

// Listen binds address, and calls open for the handler of each new connection.
// A host name in address is looked up at once, which blocks.
func (l *Loop) Listen(address string, open func(*Conn) Handler) (*Listener, error) {
	if open == nil {
		return nil, fmt.Errorf("listen on %s: the function that makes handlers is nil", address)
	}
	port, err := driver.Listen(l.network, address, driver.Unshared)
	if err != nil {
		return nil, err
	}
	ln := &Listener{loop: l, addr: port.Addr(), open: open}
	if ln.acceptor, err = l.accept(port, (*listenerTaker)(ln)); err != nil {
		return nil, err
	}
	return ln, nil
}

// Addr returns the bound address. It is safe from any goroutine.
func (ln *Listener) Addr() net.Addr { return ln.addr }

// Close stops accepting. Connections that were accepted stay open.
func (ln *Listener) Close() error {
	ln.loop.acceptors = slices.DeleteFunc(ln.loop.acceptors, func(a *acceptor.Acceptor) bool { return a == ln.acceptor })
	return ln.acceptor.Close()
}

type listenerTaker Listener

func (*listenerTaker) HasRoom() bool { return true }

func (t *listenerTaker) Take(socket driver.Socket) { t.loop.accepted.admit(socket, t.open) }

func (l *Loop) accept(port driver.Port, taker acceptor.Taker) (*acceptor.Acceptor, error) {
	if stopped := l.core.Stopped(); stopped != nil {
		port.Close()
		return nil, stopped
	}
	a, err := acceptor.Start(l.Loop, l.poller, port, taker)
	if err == nil {
		l.acceptors = append(l.acceptors, a)
	}
	return a, err
}

// admit contains a panic in open, which must not cost the rest of the batch.
func (g *connGroup) admit(socket driver.Socket, open func(*Conn) Handler) {
	c, err := g.loop.adopt(socket, g, Funcs{})
	if err != nil {
		g.loop.Logger().Error("cannot watch a new connection", "error", err)
		g.release()
		return
	}
	if stopped := g.core.Stopped(); stopped != nil {
		c.Abort(stopped)
		return
	}
	g.loop.opening = opening{c, open}
	g.core.Invoke(&g.loop.opening)
	g.loop.flushIfDue()
}

func (g *connGroup) release() {
	if g.released != nil {
		g.released()
	}
}

// opening is the call of a listener's function, kept in the loop to spare an allocation.
type opening struct {
	conn *Conn
	open func(*Conn) Handler
}

func (o *opening) Run() {
	c, open := o.conn, o.open
	*o = opening{}
	c.guarded(func() {
		if h := open(c); h != nil {
			c.handler = h
		}
	})
}
