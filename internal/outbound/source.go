package outbound

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Uploader is a task that sends a call's body from a source, so that the reply can be read meanwhile.
type Uploader struct {
	call    *Call
	from    backpressure.Source[[]byte]
	trailer func() []Field
	task    scheduler.Task
	last    []byte // the byte that withholdLast has kept, or nil
	running bool
	err     error
}

// Upload sends from as the streamed body of c, which has started, and then stops it. It
// asks for nothing until the upstream is ready. trailer may be nil. Wait or Cancel must follow.
func (c *Call) Upload(l *scheduler.Loop, from backpressure.Source[[]byte], trailer func() []Field) *Uploader {
	u := &Uploader{call: c, from: from, trailer: trailer, running: true}
	tasks.Start(l, tasks.Expose(&u.task), (*uploadTask)(u))
	return u
}

// Err returns why the call failed, if the source is the cause: by its own error, or by its length. u may be nil.
func (u *Uploader) Err() error {
	if u == nil {
		return nil
	}
	if u.call.misfit {
		return u.call.err
	}
	return u.err
}

// Running reports whether the source has yet to be stopped. u may be nil.
func (u *Uploader) Running() bool { return u != nil && u.running }

// Cancel follows the end of the call. u may be nil.
func (u *Uploader) Cancel() {
	if u.Running() {
		tasks.Cancel(&u.task, cmp.Or(u.call.sendErr(), ErrClosed))
	}
}

// Wait is Cancel, and then awaits the stopping of the source, even if t is cancelled.
func (u *Uploader) Wait(t *scheduler.Task) {
	if u.Running() {
		u.Cancel()
		u.call.Changed.Outlast(t, func() bool { return !u.running })
	}
}

type uploadTask Uploader

func (u *uploadTask) Run() {
	err := ErrClosed
	defer func() { u.from.Stop(&u.task, err) }()
	err = u.send()
}

func (u *uploadTask) send() error {
	c, t := u.call, &u.task
	err := c.AwaitWanted(t)
	for err == nil {
		var p []byte
		p, err = u.from.Next(t)
		switch {
		case err == io.EOF: //nolint:errorlint // a cancellation's cause may wrap it
			return u.end()
		case err != nil:
			u.fail(err)
		default:
			err = cmp.Or(c.Send(t, u.withholdLast(p)), t.Checkpoint())
		}
	}
	return err
}

// withholdLast returns what to send of p. The last byte of a body with a length waits for the source's end:
// on HTTP/1 it completes the request, which the upstream would act on even if the source then failed or went on.
func (u *uploadTask) withholdLast(p []byte) []byte {
	if u.last != nil {
		p, u.last = slices.Concat(u.last, p), nil
	}
	if n := len(p); n > 0 && u.call.given+int64(n) == u.call.length() {
		p, u.last = p[:n-1], []byte{p[n-1]}
	}
	return p
}

func (u *uploadTask) end() error {
	if u.last != nil {
		if err := u.call.Send(&u.task, u.last); err != nil {
			return err
		}
	}
	if u.trailer == nil {
		return u.call.CloseSend(nil)
	}
	return u.call.CloseSend(u.trailer())
}

func (u *uploadTask) fail(err error) {
	if !u.call.Done() && !errors.Is(err, ErrAnswered) {
		u.err = err
		u.call.Fail(err)
	}
}

func (u *uploadTask) Ended(crash error) {
	if crash != nil {
		u.fail(crash)
	}
	u.running = false
	u.call.Changed.Wake()
}
