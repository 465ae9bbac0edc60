package server

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/blocking/handoff"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/scheduler"
)

// stdBody is a request's body for an http.Handler. From the first Read on, a task
// fetches one piece whenever the last has been read.
type stdBody struct {
	exchange *stdExchange
	in       handoff.Inbox
	trailer  http.Header // set before the box ends
	merged   atomic.Bool
	timedOut atomic.Bool

	// The rest is the loop's own.
	fetcher            *scheduler.Task
	fetching, underWay bool
	over               bool
	held               int
}

func newStdBody(x *stdExchange) *stdBody {
	r, b := x.r, &stdBody{exchange: x}
	r.endSourceLoan()
	b.in.Emptied = func() { x.onLoop(b.fetch) }
	switch {
	case r.bodyRead: // by middleware
		b.put(r.wholeBody, io.EOF)
	case len(r.wholeBody) > 0: // middleware gave up part of the way
		b.put(r.wholeBody, nil)
	case r.transport.bodyArrived():
		b.put(r.nextBodyBytes(r.task, int(r.contentLength)))
		b.put(nil, io.EOF)
	default:
		b.in.Put(nil, 0)
	}
	return b
}

func (b *stdBody) Read(p []byte) (int, error) {
	n, err := b.in.Read(p)
	switch request := &b.exchange.request; {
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

func (b *stdBody) Close() error {
	b.in.Fail(http.ErrBodyReadAfterClose)
	return nil
}

func (b *stdBody) fetch() {
	if b.over || b.fetching {
		return
	}
	if b.fetcher == nil {
		b.fetcher = new(scheduler.Task)
	}
	b.hold(0)
	b.fetching, b.underWay = true, true
	seam.Open(b.exchange.runners.loop).Start(b.fetcher, (*bodyFetch)(b))
}

type bodyFetch stdBody

func (f *bodyFetch) Run() {
	(*stdBody)(f).put(f.exchange.r.nextBodyBytes(f.fetcher, budget.Piece(readAhead)))
}

func (f *bodyFetch) Ended(crash error) {
	if f.fetching = false; crash != nil {
		(*stdBody)(f).put(nil, crash)
	}
	if f.over {
		seam.Open(f.exchange.runners.loop).Wake(f.exchange.r.task)
	}
}

func (b *stdBody) put(data []byte, err error) {
	x := b.exchange
	if len(data) > 0 {
		b.hold(len(data))
		b.in.Put(data, 0)
	}
	switch {
	case err == nil || b.over:
		return
	case errors.Is(err, io.EOF) && (x.r.contentLength < 0 || x.request.ProtoMajor > 1):
		b.trailer = x.r.transport.trailers()
	case errors.Is(err, asError(errBodyTimeout)):
		err = os.ErrDeadlineExceeded // bare, as os.IsTimeout and assertions to net.Error do not unwrap
	}
	// The context ends first, as a handler whose read fails looks there for the reason.
	if b.over, b.underWay = true, false; x.r.transport.peerFinished() {
		x.clientFinished()
	}
	if cause := x.r.task.Err(); cause != nil {
		x.cancelContext(cause)
	}
	b.in.End(err)
}

func (b *stdBody) hold(size int) {
	b.exchange.r.transport.hold(size - b.held)
	b.held = size
}

// stop awaits the end of fetching, which a reader that the handler left behind may have begun.
func (b *stdBody) stop() {
	x := b.exchange
	b.Close()
	if b.over = true; b.fetching {
		seam.Open(x.runners.loop).Cancel(b.fetcher, http.ErrBodyReadAfterClose)
	}
	for b.fetching {
		seam.Open(x.runners.loop).Park(x.r.task)
	}
}

// finish follows the handler's return. keepAlive says that the connection may yet carry another request.
func (b *stdBody) finish(keepAlive bool) {
	x := b.exchange
	b.stop()
	x.r.patient = false
	if x.r.owner == nil {
		return
	}
	rest := skipIfShort
	switch {
	case !keepAlive:
	case b.timedOut.Load():
		rest = closeConnection
	case x.r.response.committed: // the client may want the response's end before it sends its own
		rest = skipChunksAfterResponse
	case !x.writer.fullDuplex.Load() && !x.writer.head.closes():
		rest = skipChunksNow
	}
	x.r.owner.leaveBody(rest)
}
