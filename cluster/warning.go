package cluster

import (
	"errors"

	"github.com/rota/rota/internal/base/seam"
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

// dismiss sees to it that c leaves a draining worker.
func (w *Worker) dismiss(c *reactor.Conn) {
	if e := w.exodusOf(c); e != nil && !w.stopping.Load() {
		e.enlist(c)
	} else {
		w.warnSoon(c)
	}
}

// welcomeLate is for a connection that arrives after the drain has looked for them.
func (w *Worker) welcomeLate(c *reactor.Conn) {
	if w.drainBegun {
		w.pend(func() { w.dismiss(c) })
	}
}

func (w *Worker) warnAll() {
	for _, c := range seam.Open(w.loop).Conns() {
		w.warnSoon(c)
	}
}

// warnSoon makes a callback of each warning, so that a panic spares the others.
func (w *Worker) warnSoon(c *reactor.Conn) { w.pend(func() { w.warn(c) }) }

func (w *Worker) warned(c *reactor.Conn) bool {
	return w.stopping.Load() || seam.Open(w.loop).Marked(c)
}

func (w *Worker) warn(c *reactor.Conn) {
	conns := seam.Open(w.loop)
	// One that could move made nothing of its first warning.
	if _, movable := c.Handler().(drain.Migratable); conns.Closing(c) || conns.Marked(c) && !movable {
		return
	}
	conns.SetMark(c, true)
	if e := w.exodusOf(c); e.moving() {
		if unparsed, atRest := e.unparsed(c); atRest && e.move(c, unparsed) {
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

// takeOver gives c a new handler, and repeats a warning that the last one had. open may set the handler itself.
func (w *Worker) takeOver(c *reactor.Conn, open func(*reactor.Conn) reactor.Handler) reactor.Handler {
	if h := open(c); h != nil {
		c.SetHandler(h)
	}
	h := c.Handler()
	conns := seam.Open(w.loop)
	switch _, movable := h.(drain.Migratable); {
	case !conns.Marked(c):
	case movable:
		w.warnSoon(c) // now, it would move without the bytes that the caller has yet to give it
	default:
		conns.SetMark(c, false)
		w.warn(c)
	}
	return h
}
