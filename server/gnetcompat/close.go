package gnetcompat

import (
	"fmt"
	"net"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
)

func (c *conn) Close() error { return c.CloseWithCallback(nil) }

func (c *conn) CloseWithCallback(callback gnet.AsyncCallback) error {
	closeAndAnswer := func() {
		defer c.answer(callback, nil) // even after a Goexit in OnClose
		c.close(nil)
	}
	switch {
	case !c.closeQueued.Swap(true): // the first is never refused: few handlers would try again
		return c.loop.deliver(c.call(closeAndAnswer))
	case callback == nil:
		return nil
	default:
		return c.post(0, closeAndAnswer)
	}
}

// closeLater is close for any goroutine.
func (c *conn) closeLater(cause error) {
	if !c.closeQueued.Swap(true) {
		_ = c.loop.deliver(c.call(func() { c.close(cause) })) // a loop that has ended has closed it
	}
}

// close is finish, unless the connection is already ending for a reason of its own.
func (c *conn) close(cause error) {
	if !c.over() {
		c.finish(cause, nil)
	}
}

// fail is for the middle of a write or the end of a crash: it stops I/O at once, and leaves OnClose to a task.
func (c *conn) fail(cause error) {
	if !c.over() {
		c.socket.Close()
		c.start(func() { c.finish(cause, nil) })
	}
}

// finish calls OnClose, once, and then closes: as under gnet, OnClose can still write.
// The callbacks of accepted writes come first, and get writeErr.
func (c *conn) finish(cause, writeErr error) {
	if c.finishing {
		return
	}
	c.finishing = true
	// Both are deferred, so that a Goexit in the handler skips neither.
	defer c.closeSocket()
	defer c.isolate(func() { c.act(c.loop.adapter.handler.OnClose(c, cause)) })
	for len(c.held) > 0 {
		c.isolate(func() { c.answerOldest(writeErr) })
	}
}

// isolate logs a panic in fn, which must not cost the caller: that may be another connection.
func (c *conn) isolate(fn func()) { tasks.Core(c.loop.rota.Loop).Invoke(seam.Func(fn)) }

func (c *conn) closeSocket() {
	c.finished.Store(true)
	c.context.Store(nil)
	if c.resetOnClose.Load() {
		c.raw.Flush()
		c.socket.Abort(nil)
		return
	}
	c.owesOutput = c.raw.Buffered() > 0
	c.socket.Close()
}

func (c *conn) onGone(cause error) {
	c.gone = true
	c.readDeadline.stop()
	c.writeDeadline.stop()
	var writeErr error
	if cause != nil {
		writeErr = fmt.Errorf("%w: %w", net.ErrClosed, cause)
		if c.owesOutput {
			c.loop.rota.Logger().Warn("output was lost after OnClose", "remote", c.remote, "error", cause)
		}
	}
	defer c.keepInput()
	c.finish(cause, writeErr)
}
