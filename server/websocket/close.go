package websocket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

const (
	// answerTime is how long the client has to answer a Close frame.
	answerTime = 2 * time.Second
	// longestReason is what a control frame holds after the code.
	longestReason = ws.MaxControlFramePayloadSize - 2
)

// CloseError is the code and reason of a Close frame, from either side.
type CloseError struct {
	Code   int
	Reason string
}

func (e *CloseError) Error() string {
	return fmt.Sprintf("websocket closed with %d %q", e.Code, e.Reason)
}

var errInternal = &CloseError{Code: int(ws.StatusInternalServerError)}

// Close begins the closing handshake, after what was sent. No further message is handled.
// code is 1000 for a normal end, and 4000 to 4999 are the application's; one that may not
// be sent becomes 1011. reason is cut to 123 bytes. Further calls do nothing.
func (c *Conn[S]) Close(code int, reason string) {
	e := &CloseError{code, reason}
	if c.onLoop() {
		c.beginClosing(e, e)
	} else if !c.closeQueued.Swap(true) {
		tasks.Core(c.raw().Loop().Loop).Deliver(seam.Func(func() { c.beginClosing(e, e) }))
	}
}

func (c *Conn[S]) beginClosing(e *CloseError, cause error) {
	if !c.discarding {
		c.noteAndSend(e, cause)
		c.after(answerTime, c.dismiss)
	}
}

// validCode adds those that were registered after RFC 6455 to the ones that it allows on the wire.
func validCode(code int) bool {
	return code >= 1000 && code <= 1003 || code >= 1007 && code <= 1014 || code >= 3000 && code <= 4999
}

func (c *Conn[S]) noteAndSend(e *CloseError, cause error) {
	if !c.discarding && e.Code != int(ws.StatusNormalClosure) && e.Code != int(ws.StatusGoingAway) {
		c.cause = cause
	}
	c.sendClose(e)
	c.discarding = true
	c.tcp.CloseWrite()
}

func (c *Conn[S]) sendClose(e *CloseError) {
	if !validCode(e.Code) {
		e = errInternal
	}
	reason := strings.ToValidUTF8(e.Reason[:min(len(e.Reason), longestReason)], "")
	c.sendLast(ws.NewCloseFrameBody(ws.StatusCode(e.Code), reason))
}

// sendLast sends the Close frame, which nothing may follow.
func (c *Conn[S]) sendLast(body []byte) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.closeSent {
		_ = c.flushOutbox() // the handler's Close hears of a failure
		_, _ = c.writeFrame(ws.OpClose, body)
		c.closeSent = true
		seam.Open(c.tcp).UnsubscribeAll()
	}
}

// fail closes without waiting for an answer, as what follows a bad frame cannot be trusted.
func (c *Conn[S]) fail(e *CloseError) {
	c.noteAndSend(e, e)
	c.tcp.Close()
}

func (c *Conn[S]) receiveClose(body []byte) {
	code, reason := ws.ParseCloseFrameData(body)
	switch {
	case len(body) == 0:
		c.sendLast(nil)
		c.discarding = true
		c.tcp.Close()
	case !validCode(int(code)):
		c.fail(&CloseError{int(ws.StatusProtocolError), "the close code is not valid"})
	case !utf8.ValidString(reason):
		c.fail(&CloseError{int(ws.StatusInvalidFramePayloadData), "the close reason is not valid UTF-8"})
	case c.closeSent: // the answer, whose code says nothing new
		c.discarding = true
		c.tcp.Close()
	default:
		c.fail(&CloseError{int(code), reason})
	}
}

func (c *Conn[S]) handlerFailed(err error) {
	answer, meant := errors.AsType[*CloseError](err)
	switch {
	case meant:
		c.beginClosing(answer, err)
	case !c.isAftermath(err):
		c.cause = cmp.Or(c.cause, err)
		if c.endpoint.Close == nil {
			c.Worker().Loop().Logger().Error("handler failed", "remote", c.RemoteAddr().String(), "error", err)
		}
		c.beginClosing(errInternal, err)
	}
}

// isAftermath reports whether err only says that this connection, and not some other, had ended.
func (c *Conn[S]) isAftermath(err error) bool {
	over := c.closeSent || c.closeQueued.Load() || session.Sockets.Closing(c.raw())
	return over && (errors.Is(err, reactor.ErrClosed) || errors.Is(err, context.Canceled))
}

// dismiss does not wait long for the FIN of a client that has not answered.
func (c *Conn[S]) dismiss() {
	session.Sockets.Dismiss(c.raw())
	c.tcp.Close()
}

func (c *Conn[S]) after(d time.Duration, step func()) {
	if c.timer != nil {
		c.timer.Stop()
	}
	c.timer = c.Worker().Loop().SetTimeout(d, step)
}

// end follows the client's FIN.
func (c *Conn[S]) end() error {
	c.flush()
	c.tcp.Close()
	return nil
}

func (c *Conn[S]) closed(cause error) {
	if c.timer != nil {
		c.timer.Stop()
	}
	if cause == nil && !c.closeSent {
		cause = io.ErrUnexpectedEOF
	}
	c.sending.Lock()
	c.closeSent, c.discarding = true, true
	_ = c.flushOutbox() // which only empties it by now
	c.sending.Unlock()
	c.endMessage()
	if c.endpoint.Close != nil {
		c.endpoint.Close(c, cmp.Or(c.cause, cause))
	}
}
