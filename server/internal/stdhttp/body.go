package stdhttp

import (
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/rota/rota/internal/blocking/handoff"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// requestBody is a request's body for an http.Handler. From the first Read on, a task
// fetches one piece whenever the last has been read.
type requestBody struct {
	call     *Call
	in       handoff.Inbox
	trailer  http.Header // set before the buffer ends
	begun    atomic.Bool
	merged   atomic.Bool
	timedOut atomic.Bool

	// The rest is the loop's own.
	fetcher            *scheduler.Task
	fetching, underWay bool
	over               bool
	held               int
}

func newRequestBody(x *Call) *requestBody {
	r, b := x.r, &requestBody{call: x}
	r.EndSourceLoan()
	b.in.Emptied = func() { x.onLoop(b.fetch) }
	switch {
	case r.BodyRead: // by middleware
		b.put(r.WholeBody, io.EOF)
	case len(r.WholeBody) > 0: // middleware gave up part of the way
		b.put(r.WholeBody, nil)
	case r.Transport.BodyArrived():
		b.put(r.NextBodyBytes(r.Task, math.MaxInt))
		b.put(nil, io.EOF)
	default:
		b.in.Put(nil, 0)
	}
	return b
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.begun.Store(true)
	n, err := b.in.Read(p)
	switch request := &b.call.request; {
	case errors.Is(err, os.ErrDeadlineExceeded):
		b.timedOut.Store(true)
	case errors.Is(err, io.EOF) && len(b.trailer) > 0 && !b.merged.Swap(true):
		if request.Trailer == nil {
			request.Trailer = http.Header{}
		}
		maps.Copy(request.Trailer, b.trailer)
	}
	return n, err
}

func (b *requestBody) Close() error {
	b.in.Fail(http.ErrBodyReadAfterClose)
	return nil
}

func (b *requestBody) fetch() {
	if b.over || b.fetching {
		return
	}
	if b.fetcher == nil {
		b.fetcher = new(scheduler.Task)
	}
	b.hold(0)
	b.fetching, b.underWay = true, true
	tasks.Start(b.call.runner.loop, b.fetcher, (*bodyFetch)(b))
}

type bodyFetch requestBody

func (f *bodyFetch) Run() {
	(*requestBody)(f).put(f.call.r.NextBodyBytes(f.fetcher, budget.Piece(session.ReadAhead)))
}

func (f *bodyFetch) Ended(crash error) {
	f.fetching = false
	if crash != nil {
		(*requestBody)(f).put(nil, crash)
	}
	if f.over {
		tasks.Wake(f.call.r.Task)
	}
}

func (b *requestBody) put(data []byte, err error) {
	x := b.call
	if len(data) > 0 {
		b.hold(len(data))
		b.in.Put(data, 0)
	}
	switch {
	case err == nil || b.over:
		return
	case errors.Is(err, io.EOF) && (x.r.ContentLength < 0 || x.request.ProtoMajor > 1):
		b.trailer = x.r.Transport.Trailers()
	case errors.Is(err, exchange.AsError(exchange.ReplyBodyTimeout)):
		err = os.ErrDeadlineExceeded // bare, as os.IsTimeout and assertions to net.Error do not unwrap
	}
	// The context ends first, as a handler whose read fails looks there for the reason.
	b.over, b.underWay = true, false
	if x.r.Transport.PeerFinished() {
		x.ClientFinished()
	}
	if cause := x.r.Task.Err(); cause != nil {
		x.cancelContext(cause)
	}
	b.in.End(err)
}

func (b *requestBody) hold(size int) {
	b.call.r.Transport.Hold(size - b.held)
	b.held = size
}

// stop awaits the end of fetching, which a reader that the handler left behind may have begun.
func (b *requestBody) stop() {
	x := b.call
	b.Close()
	b.over = true
	if b.fetching {
		tasks.Cancel(b.fetcher, http.ErrBodyReadAfterClose)
	}
	for b.fetching {
		tasks.Park(x.r.Task)
	}
}

// finish follows the handler's return. keepAlive says that the connection may yet carry another request.
func (b *requestBody) finish(keepAlive bool) {
	x := b.call
	b.stop()
	x.r.NoMinBodyRate = false
	if x.r.Owner == nil {
		return
	}
	rest := exchange.SkipIfShort
	switch {
	case !keepAlive:
	case b.timedOut.Load():
		rest = exchange.CloseConnection
	case x.r.Response.Committed: // the client may want the response's end before it sends its own
		rest = exchange.SkipChunksAfterResponse
	case !x.writer.fullDuplex.Load() && !x.writer.head.closes():
		rest = exchange.SkipChunksNow
	}
	x.r.Owner.LeaveBody(rest)
}
