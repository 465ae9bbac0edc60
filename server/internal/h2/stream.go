package h2

// This file is a stream's life. It is open until both sides have ended it, or either has reset it. Apart
// from that, its handler waits, runs and returns. Once both are over, it goes back to its service.

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

var errResponseCut = errors.New("the handler failed in mid-response")

// stream is one request, and the transport and flow beneath it.
type stream struct {
	session.Session
	request  exchange.Request
	response exchange.Response
	head     http2.Head

	node       list.Node[*stream] // among its connection's waiting or running handlers
	place      list.Node[*stream] // in line
	queued     buffer.Output      // of the body
	changed    cond.Signal        // there may be room in queued
	readTimer  timerwheel.Timer
	writeTimer timerwheel.Timer
	noReuse    bool // other code may still refer to it

	streamState
}

// streamState is the part that starts at zero for each request.
type streamState struct {
	conn                  *conn
	id                    uint32
	isOpen                bool
	started, peerFinished bool
	openedAt              time.Duration
	refusal               *exchange.ErrorReply // the answer, in place of the handler's
	err                   error                // why nothing more can be sent
	headCost              int
	held                  int // its own part of what its session counts
	upload                upload
	reply
}

func (s *Service) getStream() *stream {
	x := s.spares.Get()
	if x == nil {
		x = new(stream)
		x.node.Value, x.place.Value = x, x
		x.Init(s.Worker.Loop(), x)
		x.request.Init(s.Service, x, &x.response, x.Task)
	}
	return x
}

func (s *Service) putStream(x *stream) {
	const keptFields = 64
	if !x.noReuse && cap(x.head.Fields) <= keptFields {
		x.head.Reset()
		s.spares.Put(x)
	}
}

// open follows the decoding of x's head.
func (x *stream) open(c *conn, id uint32, ended bool) {
	if c.live == 0 && !c.writeDeadline.IsZero() && c.raw.Buffered() == 0 {
		c.writeDeadline = time.Time{}
	}
	x.conn, x.id, x.isOpen, x.openedAt = c, id, true, x.Core.Now()
	x.sendWindow, x.unsent = c.firstSendWindow, exchange.UnknownLength
	c.streams = append(c.streams, x)
	c.waiting.PushBack(&x.node)
	c.waitingCount, c.live = c.waitingCount+1, c.live+1
	c.controlFrames.earn(framesEarned)
	if c.timeout == idleTimeout {
		c.timeout = spentTimeout
	}
	x.beginUpload(ended)
	x.readHead()
}

// Run is the task.
func (x *stream) Run() {
	r := &x.request
	r.Begin(x.Task, x.arrivedBody())
	if x.refusal == nil && !x.conn.hasRoomForStream() {
		x.refusal = exchange.ReplyOverloaded
	}
	if x.refusal != nil {
		x.finish(exchange.AsError(x.refusal))
	} else {
		x.finish(x.conn.service.Serve(r))
	}
}

// finish awaits only while the task is running.
func (x *stream) finish(result error) {
	if x.request.EndHandler() {
		x.noReuse = true
	}
	result = x.response.FinishSending(result, x.Running)
	x.whole = x.response.Finish(result)
	x.request.End(result)
}

// Ended follows Run, outside the task.
func (x *stream) Ended(crash error) {
	c := x.conn
	x.Running = false
	if crash != nil {
		x.noReuse = true
		x.finish(crash)
	}
	x.dropInput(http.ErrBodyReadAfterClose)
	x.changed.Wake()
	x.request.WakeBodyReader()
	x.EndMessage()
	x.held = 0
	x.endResponse(x.whole)
	if x.isOpen && x.refusal == exchange.ReplyOverloaded && x.queued.Len() > 0 && min(x.sendWindow, c.sendWindow) < int64(x.queued.Len()) {
		x.reset(http2.RefusedStream, errResponseCut) // or a refusal would take the room that it is to save
	}
	c.running.Remove(&x.node)
	c.runningCount--
	if x.isOpen {
		x.updateHeld()
	} else {
		x.release()
	}
	c.settle()
}

func (x *stream) FinishEarly(result error) {
	x.endResponse(x.response.Finish(result))
	x.upload.fail(result)
	x.err = cmp.Or(x.err, result)
	x.changed.Wake()
	x.request.WakeBodyReader()
	x.conn.settle()
}

func (x *stream) Abort(cause error) {
	x.reset(http2.InternalError, cause)
	x.conn.sendLater()
}

// reset may release x.
func (x *stream) reset(code http2.Code, cause error) {
	if x.isOpen {
		x.conn.sendReset(x.id, code)
	}
	x.close(cause)
}

// close may release x. cause is nil if the response is complete.
func (x *stream) close(cause error) {
	if cause != nil {
		x.fail(cause)
	}
	if !x.isOpen {
		return
	}
	c := x.conn
	x.isOpen = false
	c.remove(x)
	x.leaveLine()
	x.queued.Skip(x.queued.Len())
	x.Core.Disarm(&x.writeTimer)
	switch {
	case !x.node.Linked():
		x.release()
	case !x.started:
		c.waiting.Remove(&x.node)
		c.waitingCount--
		x.release()
	default:
		x.updateHeld()
		x.changed.Wake() // the connection's drain wakes only open streams
		x.request.WakeBodyReader()
	}
}

// fail cancels the handler.
func (x *stream) fail(cause error) {
	x.err = cmp.Or(x.err, cause)
	if x.Running {
		x.request.Cancel(cause)
		x.changed.Wake()
		x.request.WakeBodyReader()
	}
}

// clientFinished tells a handler whose response has ended that nobody waits for it.
func (x *stream) clientFinished() {
	x.peerFinished = true
	if r := &x.request; r.InHandler && r.CancelOnHalfClose {
		r.Cancel(exchange.AsError(exchange.ReplyHalfClosed))
	} else if r.Adapter != nil {
		r.Adapter.ClientFinished()
	}
}

func (x *stream) release() {
	c := x.conn
	c.live--
	x.Core.Disarm(&x.readTimer)
	if x.noReuse {
		x.ReleaseMemory()
		return
	}
	x.Reset()
	x.AwaitsInput = false
	x.request.Reset()
	x.request.Method, x.request.Path, x.request.RawQuery, x.request.Host = nil, nil, nil, nil
	x.streamState = streamState{}
	c.service.putStream(x)
}

// updateHeld counts against the memory budget what the session cannot see: the head, the queue, and a window that has grown.
func (x *stream) updateHeld() {
	held := x.headCost
	if u := &x.upload; !u.ended && u.err == nil {
		held += u.window.Promised(&x.conn.link, x.Input.Cap())
	}
	if length := x.queued.Len(); length > 0 {
		held += max(x.queued.CapWith(0), min(length, budget.Allowance+1)) // it can be evicted for shared bytes too
	}
	change := held - x.held
	x.held = held
	x.Hold(change)
}

// PauseInput has nothing to do, as the window bounds the input.
func (*stream) PauseInput() {}

func (*stream) ResumeInput() {}

func (x *stream) Full() bool { return !x.HasRoom() }

func (x *stream) Closing() bool { return x.err != nil }

// Evict resets the stream, and spares its siblings.
func (x *stream) Evict() {
	c, id := x.conn, x.id
	x.fail(budget.ErrExhausted)
	x.Core.Pend(seam.Func(func() { // the caller may be in the middle of changing x
		if x := c.find(id); x != nil {
			x.reset(http2.InternalError, budget.ErrExhausted)
			c.settle()
		}
	}))
}
