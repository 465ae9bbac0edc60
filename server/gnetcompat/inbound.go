package gnetcompat

import (
	"errors"
	"io"
	"sync"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/server/internal/session"
)

var errReadOffLoop = errors.New("gnetcompat: only a connection's own loop can read its input: copy the bytes in OnTraffic, or call Wake")

// inbound is the input that the handler has not consumed. That is
// all in one field or the other, so Peek never copies, and nor does a whole message.
type inbound struct {
	loop     *eventLoop
	borrowed []byte   // for one OnTraffic
	backlog  *backlog // nil unless input was left over
}

type backlog struct {
	buffer.Input
	account budget.Account
	lent    [][]byte // in debug mode, what Peek has returned
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

func (in *inbound) add(p []byte) {
	if in.backlog == nil {
		in.borrowed = p
		return
	}
	in.backlog.Add(p)
	in.backlog.account.Moved(len(p))
}

func (in *inbound) unread() []byte {
	if in.backlog == nil {
		return in.borrowed
	}
	return in.backlog.Bytes()
}

func (in *inbound) skip(n int) {
	if in.backlog == nil {
		in.borrowed = in.borrowed[n:]
	} else {
		in.backlog.Skip(n)
	}
}

// mayRead logs the mistake too, as gnet's handlers seldom look at these errors.
func (in *inbound) mayRead() error {
	if in.loop.onLoop() {
		return nil
	}
	return tasks.Core(in.loop.rota.Loop).LogMistake(errReadOffLoop)
}

func (in *inbound) InboundBuffered() int {
	switch {
	case in.mayRead() != nil:
		return 0
	case in.backlog == nil:
		return len(in.borrowed)
	default:
		return in.backlog.Len()
	}
}

// Peek takes an n that is not positive to mean everything, as do Next and Discard.
func (in *inbound) Peek(n int) ([]byte, error) {
	if err := in.mayRead(); err != nil {
		return nil, err
	}
	p := in.unread()
	if n > len(p) {
		return nil, io.ErrShortBuffer
	}
	if n > 0 {
		p = p[:n:n]
	}
	if in.backlog != nil && tasks.Core(in.loop.rota.Loop).Debug() { // the TCP handler sees to the other bytes
		in.backlog.lent = append(in.backlog.lent, p)
	}
	return p, nil
}

func (in *inbound) Next(n int) ([]byte, error) {
	p, err := in.Peek(n)
	if err == nil {
		in.skip(len(p))
	}
	return p, err
}

func (in *inbound) Discard(n int) (int, error) {
	p, err := in.Next(min(n, in.InboundBuffered()))
	return len(p), err
}

func (in *inbound) Read(p []byte) (int, error) {
	if err := in.mayRead(); err != nil {
		return 0, err
	}
	n := copy(p, in.unread())
	in.skip(n)
	if n == 0 && len(p) > 0 {
		return 0, io.ErrShortBuffer
	}
	return n, nil
}

func (in *inbound) WriteTo(w io.Writer) (int64, error) {
	p, err := in.Peek(-1)
	if err != nil {
		return 0, err
	}
	n, err := w.Write(p)
	in.skip(n)
	return int64(n), err
}

// keepInput follows a callback, never a nested one, as it ends the loans of Peek
// and Next. It keeps what is unconsumed, and counts that against the memory budget.
func (c *conn) keepInput() {
	if c.finishing {
		c.skip(c.InboundBuffered())
	}
	if len(c.borrowed) > 0 {
		c.backlog = backlogs.Get().(*backlog)
		c.backlog.Add(c.borrowed)
	}
	c.borrowed = nil
	if c.backlog == nil {
		return
	}
	c.backlog.endLoans()
	if c.backlog.Len() > 0 {
		c.backlog.account.Set(tasks.Core(c.loop.rota.Loop).Ledger(), (*inputHolder)(c), c.backlog.Cap())
		return
	}
	c.backlog.account.Release()
	backlogs.Put(c.backlog)
	c.backlog = nil
}

func (b *backlog) endLoans() {
	if b.lent != nil {
		b.Abandon() // which moves what was peeked at, and is still unconsumed, out of the way
		for _, p := range b.lent {
			buffer.Poison(p)
		}
		b.lent = nil
	}
	b.Recycle()
}

// inputHolder keeps Evict off the connection that handlers see.
type inputHolder conn

func (h *inputHolder) Evict() { h.socket.Abort(budget.ErrExhausted) }

// AwaitsPeer takes the handler to have left this input until more comes, which is not read while output is full.
func (h *inputHolder) AwaitsPeer() bool {
	sockets, raw := session.Sockets, seam.Open(h.socket).Raw
	return !sockets.Full(raw) || sockets.Blocked(raw)
}
