package gnetcompat

import (
	"io"
	"sync"

	"github.com/rota/rota/internal/budget"
	"github.com/rota/rota/internal/buffer"
	"github.com/rota/rota/internal/seam"
)

// inbound is a [gnet.Reader] of the input that the handler has not consumed. That is
// all in one field or the other, so Peek never copies, and nor does a whole message.
type inbound struct {
	borrowed []byte   // for one OnTraffic
	backlog  *backlog // nil unless input was left over
}

type backlog struct {
	buffer.Input
	account budget.Account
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

func (in *inbound) InboundBuffered() int {
	if in.backlog == nil {
		return len(in.borrowed)
	}
	return in.backlog.Len()
}

// Peek takes an n that is not positive to mean everything, as do Next and Discard.
func (in *inbound) Peek(n int) ([]byte, error) {
	switch unread := in.unread(); {
	case n > len(unread):
		return nil, io.ErrShortBuffer
	case n > 0:
		return unread[:n:n], nil
	default:
		return unread, nil
	}
}

func (in *inbound) Next(n int) ([]byte, error) {
	p, err := in.Peek(n)
	in.skip(len(p))
	return p, err
}

func (in *inbound) Discard(n int) (int, error) {
	p, err := in.Next(min(n, in.InboundBuffered()))
	return len(p), err
}

func (in *inbound) Read(p []byte) (int, error) {
	n := copy(p, in.unread())
	if in.skip(n); n == 0 && len(p) > 0 {
		return 0, io.ErrShortBuffer
	}
	return n, nil
}

func (in *inbound) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(in.unread())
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
	if c.borrowed = nil; c.backlog == nil {
		return
	}
	if c.backlog.Recycle(); c.backlog.Len() > 0 {
		c.backlog.account.Set(seam.Open(c.loop.rota.Loop).Ledger(), (*inputHolder)(c), c.backlog.Cap())
		return
	}
	c.backlog.account.Release()
	backlogs.Put(c.backlog)
	c.backlog = nil
}

// inputHolder keeps Evict off the connection that handlers see.
type inputHolder conn

func (h *inputHolder) Evict() { h.socket.Abort(budget.ErrExhausted) }
