package gnetcompat

// These calls share the loop's one queue, so they take effect in the order in which a
// goroutine made them. One that returns nil has its callback called exactly once.

import (
	"bytes"
	"net"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

// maxHeld bounds the callbacks that wait for one connection to drain. The
// output's limit does not, as their writes may be tiny or empty.
const maxHeld = 1 << 16

func (c *conn) Wake(callback gnet.AsyncCallback) error {
	return c.post(0, func() {
		defer c.answer(callback, nil) // even if OnTraffic panics
		c.traffic()
	})
}

func (c *conn) AsyncWrite(p []byte, callback gnet.AsyncCallback) error {
	return c.AsyncWritev([][]byte{p}, callback)
}

// AsyncWritev copies parts, which may be borrowed from Peek or Next.
func (c *conn) AsyncWritev(parts [][]byte, callback gnet.AsyncCallback) error {
	if c.finished.Load() { // gnet tells only the callback
		return c.post(0, func() { c.answer(callback, net.ErrClosed) })
	}
	p := bytes.Join(parts, nil)
	return c.post(len(p), func() { c.writeAndAnswer(p, callback) })
}

func (c *conn) writeAndAnswer(p []byte, callback gnet.AsyncCallback) {
	if callback != nil && len(c.held) >= maxHeld {
		c.socket.Abort(backpressure.ErrOverflow)
	}
	switch _, err := c.Write(p); {
	case callback == nil:
	case len(c.held) > 0: // behind the others, even if there is room by now
		c.held = append(c.held, callback)
		if err != nil {
			c.answerHeld(err)
		}
	case err == nil && c.full():
		c.held = append(c.held, callback)
		c.loop.start(&job{conn: c, run: c.answerOnDrain})
	default:
		c.answer(callback, err)
	}
}

// answerOnDrain paces a producer that waits for its callbacks. If the connection ends first, finish answers them.
func (c *conn) answerOnDrain(t *scheduler.Task) {
	if c.socket.WaitDrain(t) == nil {
		c.answerHeld(nil)
	}
}

func (c *conn) answerHeld(err error) {
	for len(c.held) > 0 {
		c.answerOldest(err)
	}
}

func (c *conn) answerOldest(err error) {
	callback := c.held[0]
	c.held[0], c.held = nil, c.held[1:]
	if len(c.held) == 0 {
		c.held = nil
	}
	c.answer(callback, err)
}

func (c *conn) answer(callback gnet.AsyncCallback, err error) {
	if callback != nil {
		_ = callback(c, err) // gnet ignores the result too
	}
}

// post queues fn, which holds size bytes, from any goroutine.
func (c *conn) post(size int, fn func()) error {
	c.queued.Add(1)
	err := c.loop.post(size, c.call(func() {
		defer c.queued.Add(-1) // not sooner, or another goroutine's Write could overtake fn
		fn()
	}))
	if err != nil {
		c.queued.Add(-1)
	}
	return err
}

func (c *conn) start(fn func()) { c.loop.start(c.call(fn)) }

func (c *conn) call(fn func()) *job { return &job{conn: c, run: func(*scheduler.Task) { fn() }} }
