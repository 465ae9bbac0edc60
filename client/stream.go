package client

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

var (
	errOtherLoop = errors.New("a task cannot await a call of another loop")
	errNoUpload  = errors.New("only a call from Upload can be sent to")
	errTaskEnded = errors.New("the task that began the call has ended")
	errReadTwice = errors.New("the reply is being read by another task")
)

// Call is a call whose reply is streamed. It is a [backpressure.Source] of the reply's body, and after [Client.Upload] a
// [backpressure.Sink] for the request's. Any task of its loop may use it. It ends with Stop, or else with the context of the task that began it.
type Call struct {
	exchange
	loop     *scheduler.Loop
	response *Response
	next     func(*scheduler.Task) ([]byte, error)
	unwatch  func() bool
	uploads  bool
	reading  bool
	stopped  bool
	orphaned bool // the context of the task that began it has ended
}

// Open sends r, and awaits the head of its reply, which [Call.Response] then returns at once.
func (c *Client) Open(t *scheduler.Task, r *Request) (*Call, error) {
	call, err := c.begin(t, r, false)
	if err != nil {
		return nil, err
	}
	if _, err := call.Response(t); err != nil {
		call.Stop(t, err)
		return nil, err
	}
	return call, nil
}

// Upload sends the head of r, which has no body of its own, and returns without awaiting. [Call.Send] and [Call.End] give the body.
func (c *Client) Upload(t *scheduler.Task, r *Request) (*Call, error) { return c.begin(t, r, true) }

func (c *Client) begin(t *scheduler.Task, r *Request, uploads bool) (*Call, error) {
	call := &Call{loop: t.Loop(), uploads: uploads && r.Source == nil}
	call.client, call.request, call.streamed = c, *r, uploads
	if err := call.start(t); err != nil {
		call.close(t, err)
		return nil, call.describe(err)
	}
	ctx := t.Context()
	call.unwatch = context.AfterFunc(ctx, func() {
		tasks.Core(call.loop).Deliver(seam.Func(func() { call.abandon(ctx) }))
	})
	return call, nil
}

func (c *Call) abandon(ctx context.Context) {
	if c.stopped || !c.started {
		return
	}
	cause := context.Cause(ctx)
	if cause == context.Canceled { //nolint:errorlint // a task that merely ends gives it bare
		cause = errors.Join(errTaskEnded, cause)
	}
	c.orphaned = true
	c.call.Fail(cause)
	c.call.Close()
	c.uploader.Cancel()
}

func (c *Call) mayAwait(t *scheduler.Task) error {
	if err := tasks.MayAwait(t); err != nil {
		return err
	}
	if t.Loop() != c.loop {
		return tasks.Core(c.loop).LogMistake(errOtherLoop)
	}
	return nil
}

// Response awaits the head of the reply.
func (c *Call) Response(t *scheduler.Task) (*Response, error) {
	if err := c.mayAwait(t); err != nil {
		return nil, err
	}
	for c.response == nil {
		c.call.Interim = nil
		if err := c.call.Await(t); err != nil {
			return nil, c.describe(err)
		}
		if err := c.takeHead(t); err != nil {
			return nil, c.describe(err)
		}
	}
	return c.response, nil
}

func (c *Call) takeHead(t *scheduler.Task) error {
	if c.call.Reply.Status == 0 || c.response != nil {
		return nil
	}
	if location := c.location(); location != "" && !c.uploads {
		if c.uploader.Running() {
			c.call.Close()
			c.uploader.Wait(t)
			return nil // another task may have followed the redirect meanwhile, or stopped the call
		}
		if c.stopped || c.orphaned {
			return c.call.Err()
		}
		err := c.redirect(t, location)
		if err != nil && !c.started { // the call was reset, and nothing else would end a later wait for it
			c.call.Fail(err)
		}
		return err
	}
	var gzipped bool
	c.response, gzipped = c.exchange.response()
	c.next = c.call.Next
	if gzipped {
		c.next = (&inflater{next: c.call.Next}).Next
	}
	return nil
}

// Next awaits more of the reply's body, which it lends until the next call. At [io.EOF], the response has its trailer.
func (c *Call) Next(t *scheduler.Task) ([]byte, error) {
	response, err := c.Response(t)
	switch {
	case err != nil:
		return nil, err
	case c.reading:
		return nil, errReadTwice
	}
	c.reading = true
	data, err := c.next(t)
	c.reading = false
	if err == io.EOF { //nolint:errorlint // a cancellation's cause may wrap it
		response.Trailer = headerOf(c.call.Trailer)
		return nil, io.EOF
	}
	if err != nil {
		return nil, c.describe(err)
	}
	return data, nil
}

// Stop ends the call. If its reply has not ended, the upstream sees it cancelled.
func (c *Call) Stop(t *scheduler.Task, cause error) {
	if c.mayAwait(t) == nil && !c.stopped {
		c.stopped = true
		c.unwatch()
		c.close(t, cause)
	}
}

// Send awaits room for p, as part of the request's body. After [ErrAnswered], the reply can still be read.
func (c *Call) Send(t *scheduler.Task, p []byte) error {
	return c.upload(t, func() error { return c.call.Send(t, p) })
}

// End ends the request's body, and does not await the reply. With a cause, it fails the call, so that the upstream cannot take the body for whole.
func (c *Call) End(t *scheduler.Task, cause error) error {
	return c.upload(t, func() error {
		if cause == nil {
			return c.call.CloseSend(nil)
		}
		c.call.Fail(cause)
		return nil
	})
}

func (c *Call) upload(t *scheduler.Task, do func() error) error {
	err := c.mayAwait(t)
	if !c.uploads {
		err = cmp.Or(err, errNoUpload)
	}
	if err == nil {
		err = do()
	}
	if err != nil {
		return c.describe(err)
	}
	return nil
}
