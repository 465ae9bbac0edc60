package outbound

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rota/rota/internal/wire/http1"
)

// timeoutError says what a call waited for in vain. It matches the errors that package net's timeouts do.
type timeoutError struct {
	awaited string
	after   time.Duration
}

func (e *timeoutError) Error() string { return fmt.Sprintf("no %s within %v", e.awaited, e.after) }

func (*timeoutError) Timeout() bool { return true }

func (*timeoutError) Is(err error) bool {
	return err == context.DeadlineExceeded || err == os.ErrDeadlineExceeded
}

// MayBeQuiet reports whether a streamed reply is a series of messages, with any time between two.
func (c *Call) MayBeQuiet() bool {
	contentType := c.Field("content-type")
	return c.Whole == 0 && (http1.IsEventStream(contentType) || http1.IsRPCStream(contentType))
}

// awaited returns what the upstream owes, or "" if the next move is this side's.
func (c *Call) awaited() string {
	switch {
	case c.via == nil:
		return "connection"
	case c.MayBeQuiet():
		return ""
	case c.Reply.Status != 0 && c.Whole > 0:
		return "whole reply"
	case c.Reply.Status != 0 && !c.reading:
		return ""
	case c.unsent() > 0 && !c.held:
		return "room for the request's body"
	case !c.closed && !c.held:
		return ""
	case c.Reply.Status == 0:
		return "reply"
	default:
		return "more of the reply's body"
	}
}

type callTimer Call

func (t *callTimer) Run() {
	c := (*Call)(t)
	if c.Reply.Status == 0 && c.via != nil {
		c.releaseBody()
	}
	if c.Done() {
		return
	}
	now, awaited := c.core.Clock(), c.awaited()
	left := c.progressAt + c.timeout - now
	switch {
	case awaited == "":
		left, c.hadGrace = c.timeout, false
	case left > 0:
		c.hadGrace = false
	default:
		left, c.hadGrace = c.core.StallGrace(c.hadGrace), true
	}
	if left > 0 {
		c.core.Arm(&c.timer, now+left, t)
	} else {
		c.Fail(&timeoutError{awaited, c.timeout})
	}
}
