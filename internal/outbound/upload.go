package outbound

// This file is a request's body. It has no queue: the connection takes bytes from the caller's slice as it has room.

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/scheduler"
)

const (
	// mostKept is how much of a streamed body is kept, so that it can be sent again.
	mostKept = 64 << 10
	// continueTimeout is how long a body waits for 100 Continue, which not every server sends.
	continueTimeout = time.Second
)

var (
	// ErrAnswered means that the upstream has sent its whole reply, and takes no more of the body.
	ErrAnswered = errors.New("the upstream has answered, and takes no more of the request's body")

	errSendEnded = errors.New("the request's body has ended, or is being sent by another task")
)

type upload struct {
	body    []byte // all of a whole body, or what has been taken of a streamed one
	offset  int    // how much of that this attempt has taken
	forgot  bool   // some is gone, so it cannot be sent again
	pending []byte // on loan from Send
	given   int64  // by Send
	closed  bool   // no more follows
	trailer []Field
	misfit  bool // the call failed because the body does not have its stated length

	held    bool // it waits for 100 Continue
	sentAll bool
}

// length returns that of the body, or -1.
func (c *Call) length() int64 {
	if c.Request.Streamed {
		return c.Request.Length
	}
	return int64(len(c.Request.Body))
}

func (c *Call) unsent() int { return len(c.body) - c.offset + len(c.pending) }

// takeBody returns from 1 to limit of the unsent bytes.
func (c *Call) takeBody(limit int) (p []byte) {
	c.progressAt = c.core.Now()
	if c.offset < len(c.body) {
		p = c.body[c.offset:min(len(c.body), c.offset+limit)]
		c.offset += len(p)
		return p
	}
	n := min(len(c.pending), limit)
	p, c.pending = c.pending[:n], c.pending[n:]
	if c.forgot || len(c.body)+n > mostKept || c.Reply.Status != 0 {
		c.body, c.offset, c.forgot = nil, 0, true
	} else {
		c.body, c.offset = append(c.body, p...), c.offset+n
	}
	if len(c.pending) == 0 {
		c.Changed.Wake()
	}
	return p
}

// forgetSent follows the reply's head, after which nothing is sent again.
func (c *Call) forgetSent() {
	if c.offset == len(c.body) {
		c.body, c.offset = nil, 0
	}
	c.forgot = true
}

// holdBody follows the sending of the head.
func (c *Call) holdBody() {
	c.held = c.Request.Expects && c.length() != 0
	if c.held {
		c.core.ArmBy(&c.timer, c.core.After(continueTimeout), (*callTimer)(c))
	} else if c.Request.Streamed {
		c.Changed.Wake()
	}
}

func (c *Call) releaseBody() {
	if c.held {
		c.held = false
		c.Changed.Wake()
		c.via.sendBody(c)
	}
}

func (c *Call) sendErr() error {
	if c.ended {
		return ErrAnswered
	}
	return c.err
}

// AwaitWanted awaits the moment when the upstream is ready for a streamed body.
func (c *Call) AwaitWanted(t *scheduler.Task) error {
	return cmp.Or(c.Changed.Until(t, func() bool { return c.via != nil && !c.held || c.Done() }), c.sendErr())
}

// Send awaits the taking of p, as part of a streamed body. If t is cancelled meanwhile, the call fails.
func (c *Call) Send(t *scheduler.Task, p []byte) error {
	switch length := c.Request.Length; {
	case c.Done():
		return c.sendErr()
	case c.closed || len(c.pending) > 0:
		return errSendEnded
	case length >= 0 && c.given+int64(len(p)) > length:
		c.misfit = true
		c.Fail(fmt.Errorf("the request's body is longer than its length of %d bytes", length))
		return c.err
	}
	c.pending, c.given, c.progressAt = p, c.given+int64(len(p)), c.core.Now()
	if c.via != nil {
		c.via.sendBody(c)
	}
	c.count()
	if err := c.Changed.Until(t, func() bool { return len(c.pending) == 0 || c.Done() }); err != nil {
		c.Fail(err)
	}
	if len(c.pending) == 0 {
		return c.err
	}
	c.pending = nil
	return c.sendErr()
}

// CloseSend ends a streamed body. A body with a length has no trailer on HTTP/1.
func (c *Call) CloseSend(trailer []Field) error {
	switch length := c.Request.Length; {
	case c.Done() || c.closed:
	case length >= 0 && c.given < length:
		c.misfit = true
		c.Fail(fmt.Errorf("the request's body ended after %d of its %d bytes", c.given, length))
	default:
		c.closed, c.trailer, c.progressAt = true, trailer, c.core.Now()
		if c.via != nil {
			c.via.sendBody(c)
		}
	}
	return c.err
}
