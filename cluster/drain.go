package cluster

import (
	"errors"

	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
)

var errDrainingPanicked = errors.New("OnDraining panicked")

// DrainingHandler is a handler that wants to know when its worker begins to stop.
type DrainingHandler interface {
	reactor.Handler
	// OnDraining should close the connection once its work is done. At a stop, a connection that was only
	// just accepted gets it before the data that is waiting. At a reload, it comes within [Config.DrainSpread].
	OnDraining(c *reactor.Conn)
}

var _ drain.Handler[*reactor.Conn] = DrainingHandler(nil)

// drainConn migrates c, or tells its handler of the drain.
func (w *Worker) drainConn(c *reactor.Conn) {
	w.letStay(c)
	if m := w.migrationOf(c); m != nil && !w.stopping.Load() {
		m.add(c)
	} else {
		w.notifySoon(c)
	}
}

// drainIfLate is for a connection that arrives after the drain has looked for them.
func (w *Worker) drainIfLate(c *reactor.Conn) {
	if w.drainBegun {
		w.pend(func() { w.drainConn(c) })
	}
}

func (w *Worker) notifyAll() {
	for _, c := range w.sockets.Conns() {
		w.notifySoon(c)
	}
}

// notifySoon makes a callback of each notice, so that a panic spares the others.
func (w *Worker) notifySoon(c *reactor.Conn) { w.pend(func() { w.notifyDrain(c) }) }

func (w *Worker) drainNotified(c *reactor.Conn) bool {
	return w.stopping.Load() || w.drainRequested && w.sockets.Marked(c)
}

func (w *Worker) notifyDrain(c *reactor.Conn) {
	conns := w.sockets
	// A handler that could move ignored its first notice, so it gets another.
	if _, movable := c.Handler().(drain.Migratable); conns.Closing(c) || conns.Marked(c) && !movable {
		return
	}
	conns.SetMark(c, true)
	if m := w.migrationOf(c); m != nil {
		if unparsed, idle := m.unparsed(c); idle && m.move(c, unparsed) {
			return
		}
	}
	h, ok := c.Handler().(drain.Handler[*reactor.Conn])
	if !ok {
		return
	}
	returned := false
	defer func() {
		if !returned {
			c.Abort(errDrainingPanicked) // nobody is left to close it
		}
	}()
	h.OnDraining(c)
	returned = true
}

// takeOver gives c a new handler, and repeats the notice of a drain that the last one had. open may set the handler itself.
func (w *Worker) takeOver(c *reactor.Conn, open func(*reactor.Conn) reactor.Handler) reactor.Handler {
	if h := open(c); h != nil {
		c.SetHandler(h)
	}
	h := c.Handler()
	conns := w.sockets
	switch _, movable := h.(drain.Migratable); {
	case !conns.Marked(c):
	case movable:
		w.notifySoon(c) // now, it would move without the bytes that the caller has yet to give it
	default:
		conns.SetMark(c, false)
		w.notifyDrain(c)
	}
	return h
}
