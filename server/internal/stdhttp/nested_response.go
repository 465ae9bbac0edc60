package stdhttp

// This file queues a nested response on the loop, and gives it to the goroutine a part at a time.

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

var errNestedHandOver = errors.New("server: a connection behind middleware can only be upgraded or hijacked")

// part is what the goroutine does next, in the order of its fields.
type part struct {
	interim *nestedResponseHead
	head    *nestedResponseHead
	data    *buffer.Bytes
	flush   bool
	hijack  *hijacking
	ending  *ending
}

type nestedResponseHead struct {
	status      int
	fields      []exchange.Field
	trailer     []exchange.Field // to announce
	contentType string
	length      int64
	undated     bool
	awaited     bool // the client needs the length to find the end, as the handler goes on or there is no body
}

type ending struct {
	outcome
	trailer []exchange.Field
}

// hijacking is the goroutine's until it has done its part.
type hijacking struct {
	conn net.Conn
	err  error
}

// nextPart returns the part that is being put together.
func (n *nested) nextPart() *part {
	if n.due == nil {
		n.due = new(part)
	}
	n.publishSoon()
	return n.due
}

func (n *nested) Inform(status int, fields *exchange.Fields) error {
	if n.err == nil {
		n.nextPart().interim = &nestedResponseHead{status: status, fields: slices.Clone(fields.List)}
	}
	return n.err
}

func (n *nested) SendHead(w *exchange.Response, contentType string, whole bool) error {
	if n.err == nil {
		n.whole = whole
		n.nextPart().head = &nestedResponseHead{
			status: w.Status, fields: slices.Clone(w.Header.List), trailer: slices.Clone(w.Trailer.List),
			contentType: contentType, length: w.Length, undated: w.Undated, awaited: n.request.IsHead(),
		}
	}
	return n.err
}

func (n *nested) SendShort(w *exchange.Response, contentType string, body []byte) error {
	return cmp.Or(n.SendHead(w, contentType, true), n.SendBody(body))
}

func (n *nested) SendBody(p []byte) error {
	if n.err == nil {
		n.queued.Add(p)
	}
	return n.noteQueued()
}

func (*nested) Chunked() bool { return false }

func (n *nested) SendShared(s *buffer.Shared) error {
	if n.err == nil {
		n.queued.AddShared(s)
	}
	return n.noteQueued()
}

func (n *nested) noteQueued() error {
	n.updateHeld()
	n.publishSoon()
	return n.err
}

func (n *nested) Flush() {
	n.nextPart().flush = true
	n.publish()
}

// HasRoom is false while an interim response waits, so that no second one takes its place.
func (n *nested) HasRoom() bool {
	return n.err == nil && n.queued.Len() < budget.Piece(n.request.Service.Cfg.Watermarks.High) && (n.due == nil || n.due.interim == nil)
}

func (n *nested) AwaitRoom(t *scheduler.Task) error {
	n.roomWaiters++
	defer func() { n.roomWaiters-- }()
	err := n.changed.Until(t, func() bool { return n.err != nil || !n.Running || n.HasRoom() })
	return cmp.Or(err, n.err)
}

func (n *nested) Backlog() int { return n.queued.Len() }

func (n *nested) Failure() error { return n.err }

func (n *nested) KeepWriteDeadline(deadline time.Time) { n.wrapping.call.out.SetDeadline(deadline) }

func (n *nested) endResponse(result error) {
	w := &n.response
	end := &ending{outcome: outcome{cut: !w.Finish(result)}}
	if !end.cut {
		end.trailer = slices.Clone(w.Trailer.List)
	}
	if open := w.UpgradeTo; open != nil && result == nil {
		named := n.named
		end.upgradeTo = func(c *reactor.Conn) reactor.Handler {
			exchange.SetForwardedAddr(c, named)
			return open(c)
		}
	}
	n.end(end)
}

func (n *nested) end(end *ending) {
	n.ending = cmp.Or(n.ending, end)
	n.publishSoon()
}

// publishSoon lets the handler go on until it awaits or returns, so that a short response is one part.
func (n *nested) publishSoon() {
	if !n.scheduled && !n.busy {
		n.scheduled = true
		n.Core.QueueMicrotask(core.Job{Run: seam.Func(func() {
			n.scheduled = false
			n.publish()
		})})
	}
}

func (n *nested) publish() {
	if n.busy || n.over || n.due == nil && n.queued.Len() == 0 && n.ending == nil {
		n.updateHeld()
		return
	}
	next := n.due
	if next == nil {
		next = new(part)
	}
	n.due, n.busy = nil, true
	if size := min(n.queued.Len(), budget.Piece(exchange.WritePiece)); size > 0 {
		next.data = buffer.Get(size)
		next.data.B = n.queued.MoveTo(next.data.B, size)
		n.inFlight = cap(next.data.B)
	}
	if (next.flush || next.hijack != nil) && n.queued.Len() > 0 {
		n.due = &part{flush: next.flush, hijack: next.hijack}
		next.flush, next.hijack = false, nil
	}
	n.concludePart(next)
	if adapter := n.request.Adapter; adapter != nil && !adapter.WriteDeadline().IsZero() {
		n.KeepWriteDeadline(adapter.WriteDeadline())
	}
	n.parts <- next
	n.updateHeld()
	n.changed.Wake()
}

// concludePart decides what follows next's data. What a loop handler has written leaves when it awaits.
func (n *nested) concludePart(next *part) {
	pauses := n.ending == nil && n.request.InHandler && n.roomWaiters == 0
	if next.head != nil && n.whole && pauses {
		next.head.awaited = true
	}
	adapter := n.request.Adapter
	switch {
	case n.queued.Len() > 0:
	case n.ending != nil:
		next.ending, n.over = n.ending, true
		next.ending.cut = next.ending.cut || n.err != nil && !n.response.FinishedEarly && !n.hijacked
	case next.head != nil && adapter != nil && adapter.Hijacking(): // a flush would give it framing
	case next.head != nil || next.data != nil:
		next.flush = true
	}
}

// partDone follows the goroutine's work on a part that was not the last.
func (n *nested) partDone(size int, err error) {
	n.busy, n.inFlight = false, 0
	n.Progress(size)
	if err != nil {
		n.fail(err)
	}
	n.publish()
	n.changed.Wake()
}

// updateHeld counts the queue and the pieces against the memory budget, and gives all back at the end.
func (n *nested) updateHeld() {
	if n.over && !n.Running {
		n.ReleaseMemory()
		return
	}
	held := n.inFlight
	if length := n.queued.Len(); length > 0 {
		held += max(n.queued.CapWith(0), min(length, budget.Allowance+1)) // it can be evicted for shared bytes too
	}
	if n.body.piece != nil {
		held += cap(n.body.piece.B)
	}
	change := held - n.held
	n.held = held
	n.Hold(change)
}

// Hijack implements [exchange.Outer].
func (n *nested) Hijack() (net.Conn, error) {
	if n.err != nil {
		return nil, n.err
	}
	taken := &hijacking{err: net.ErrClosed}
	n.nextPart().hijack = taken
	n.changed.Outlast(n.Task, func() bool { return n.due == nil && !n.busy || n.over })
	switch {
	case n.over:
		return nil, net.ErrClosed
	case taken.err != nil:
		return nil, taken.err
	}
	n.hijacked = true
	n.request.LiftTimeouts()
	if _, timed := n.ctx.Deadline(); !timed && n.lift != nil { // the deadline was a Timeout's, which has ended too
		n.lift()
	}
	return taken.conn, nil
}

func (*nested) HandOver(func(*reactor.Conn) reactor.Handler) error { return errNestedHandOver }

func (n *nested) WasHandedOver() bool { return n.hijacked }

// LendSocket returns nil, as every byte must pass through the middleware's writer.
func (*nested) LendSocket() net.Conn { return nil }

// LeaveBody leaves that to the outer request.
func (*nested) LeaveBody(exchange.UnreadBody) {}
