package netconn

import (
	"cmp"
	"io"
	"net"
	"time"

	"github.com/rota/rota/internal/blocking/handoff"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/hooks"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
)

// Events is the loop's side of a [Conn], and a [reactor.Handler].
type Events struct {
	// Closed, if set, is called when the connection has closed.
	Closed func(cause error)

	conn           *Conn
	raw            *reactor.Conn
	account        budget.Account
	unread, unsent int  // what the two boxes may hold
	finDue         bool // once the outbox is sent
	closeDue       bool // the same
	halfClosed     bool
}

var _ hooks.WriteDeadline[*reactor.Conn] = (*Events)(nil)

// OnData implements [reactor.Handler]. With no bytes, it looks at how far the reader has come.
func (e *Events) OnData(raw *reactor.Conn, p []byte) {
	if e.closeDue {
		return
	}
	e.unread = e.conn.in.Put(p, budget.Allowance+1)
	if e.unread > budget.Allowance && e.unread >= budget.Piece(driver.ReadSize) { // less would not be reported as read
		raw.Pause()
	} else {
		raw.Resume()
	}
	e.account.Moved(len(p))
	e.charge()
}

// OnEnd implements [reactor.Handler].
func (e *Events) OnEnd(*reactor.Conn) { e.conn.in.End(io.EOF) }

// OnDrain implements [reactor.Handler].
func (e *Events) OnDrain(*reactor.Conn) { e.sendIfRoom() }

// OnClose implements [reactor.Handler].
func (e *Events) OnClose(_ *reactor.Conn, err error) {
	cause := cmp.Or(err, net.ErrClosed)
	e.conn.in.End(cause)
	e.conn.out.Fail(cause)
	e.account.Release()
	if e.Closed != nil {
		e.Closed(cause)
	}
}

// WriteDeadline lets the peer stall past the loop's write timeout, until the deadline that the writer set.
func (e *Events) WriteDeadline(*reactor.Conn) time.Time { return e.conn.out.Deadline() }

func (e *Events) closeWrite() {
	e.finDue = true
	e.sendIfRoom()
}

func (e *Events) close() {
	e.closeDue = true
	e.raw.Resume() // a peer that is stuck writing would never make room
	e.sendIfRoom()
}

// sendIfRoom holds even the last bytes back from full output, where they could pass its hard limit.
func (e *Events) sendIfRoom() {
	if !e.halfClosed && internals.Full(e.raw) {
		e.unsent = handoff.Most()
		e.charge()
		return
	}
	e.send()
	e.charge()
	switch {
	case e.closeDue:
		e.raw.Close()
	case e.finDue:
		e.halfClosed = true
		e.raw.CloseWrite()
	}
}

func (e *Events) send() {
	e.unsent = 0
	if data := e.conn.out.Take(); data != nil {
		_, _ = e.raw.Write(data.B) // OnClose tells the writer
		e.account.Moved(data.Len())
		data.Put()
	}
}

func (e *Events) charge() {
	if !internals.Closing(e.raw) {
		e.account.Set(tasks.Core(e.raw.Loop().Loop).Ledger(), e, e.unread+e.unsent)
	}
}

// Evict implements [budget.Holder].
func (e *Events) Evict() { e.raw.Abort(budget.ErrExhausted) }

// AwaitsPeer implements [budget.Staller]. Unread input waits for a goroutine, and not for the peer.
func (e *Events) AwaitsPeer() bool { return e.unsent > 0 && internals.Blocked(e.raw) }
