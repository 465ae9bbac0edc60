package reactor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor/internal/subprocess"
	"github.com/rota/rota/scheduler"
)

const (
	childReadSize = 32 << 10
	stderrTail    = 64 << 10
)

var errOutputStopped = fmt.Errorf("the child's output was stopped: %w", os.ErrClosed)

// childOutput is a pipe from a child, as a source. It reads only when Next asks, unless it is flowing.
type childOutput struct {
	child   *Child
	pipe    *subprocess.Output
	buffer  []byte // the goroutine's, while reading
	reading bool
	take    func([]byte) // set while it flows
	unread  []byte
	lent    []byte // in debug mode, a copy of what Next last returned
	end     error
}

func (o *childOutput) Next(t *scheduler.Task) ([]byte, error) {
	if err := o.child.mayAwait(t); err != nil {
		return nil, err
	}
	o.take = nil
	o.endLoan()
	err := o.child.changes.Until(t, func() bool {
		if len(o.unread) == 0 {
			o.read()
		}
		return len(o.unread) > 0 || o.end != nil
	})
	if err != nil {
		return nil, err
	}
	if data := o.unread; len(data) > 0 {
		o.unread = nil
		return o.lend(data), nil
	}
	if o == o.child.stdout && errors.Is(o.end, io.EOF) {
		return nil, cmp.Or(o.child.crash(t), o.end)
	}
	return nil, o.end
}

func (o *childOutput) lend(p []byte) []byte {
	if !tasks.Core(o.child.loop).Debug() {
		return p
	}
	o.lent = bytes.Clone(p)
	return o.lent
}

func (o *childOutput) endLoan() {
	buffer.Poison(o.lent)
	o.lent = nil
}

func (o *childOutput) Stop(t *scheduler.Task, cause error) {
	if loop := tasks.Core(o.child.loop); !loop.OnLoop() {
		loop.Deliver(seam.Func(func() { o.Stop(t, cause) }))
		return
	}
	if cause != nil {
		o.child.kill(cause)
	}
	o.endLoan()
	o.unread, o.end = nil, errOutputStopped
	o.child.inBackground(func() error { o.pipe.Close(); return nil }, func(error) {})
}

// flow hands take all that arrives, until Next is called.
func (o *childOutput) flow(take func([]byte)) {
	o.take = take
	o.read()
}

// flowing is false for a stream that the child does not have.
func (o *childOutput) flowing() bool { return o != nil && o.take != nil && o.end == nil }

func (o *childOutput) keepTail(p []byte) {
	o.unread = append(o.unread, p...)
	o.unread = o.unread[max(0, len(o.unread)-stderrTail):]
}

// tail returns what keepTail kept, if nobody has begun to read.
func (o *childOutput) tail() []byte {
	if o == nil || o.take == nil {
		return nil
	}
	return bytes.Clone(o.unread)
}

func (o *childOutput) read() {
	if o.reading || o.end != nil {
		return
	}
	o.reading = true
	if o.buffer == nil {
		o.buffer = make([]byte, childReadSize)
	}
	var n int
	o.child.inBackground(func() (err error) {
		n, err = o.pipe.Read(o.buffer)
		return err
	}, func(err error) { o.arrived(o.buffer[:n:n], err) })
}

func (o *childOutput) arrived(p []byte, err error) {
	switch o.reading = false; {
	case o.end != nil:
	case errors.Is(err, io.EOF) && o.child.killedFor != nil:
		o.end = fmt.Errorf("the child was killed: %w", o.child.killedFor)
	case err != nil:
		o.end = err
	case o.take != nil:
		o.take(p)
		o.read()
	default:
		o.unread = p
	}
}
