package server

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/scheduler"
)

// hopFields belong to an HTTP/1 connection. An HTTP/2 client refuses a response that has one.
var hopFields = []string{"Keep-Alive", "Proxy-Connection", "Upgrade"}

// sendable treats text as HTTP/1.1 does, where net/http would drop the field.
func sendable(fields []field) (clean []field) {
	for _, f := range fields {
		if !f.frames() && !slices.ContainsFunc(hopFields, f.is) {
			clean = append(clean, field{name: f.name, value: http1.CleanValue(f.value)})
		}
	}
	return clean
}

func (x *http2Exchange) inform(status int, fields *fieldList) error {
	return x.addHead(status, (&fieldList{fields: sendable(fields.fields)}).std())
}

func (x *http2Exchange) sendHead(w *response, contentType string, _ bool) error {
	header := (&fieldList{fields: sendable(w.header.fields)}).std()
	// A key without values keeps net/http from adding that field.
	if header["Content-Type"] == nil {
		if header["Content-Type"] = nil; contentType != "" && statusAllowsBody(w.status) {
			header.Set("Content-Type", http1.CleanValue(contentType))
		}
	}
	if w.undated && header["Date"] == nil {
		header["Date"] = nil
	}
	if header["Content-Length"] = nil; w.length != unknownLength && statusAllowsBody(w.status) {
		header.Set("Content-Length", strconv.FormatInt(w.length, 10))
	}
	if header["Trailer"] == nil {
		for _, f := range sendable(w.trailer.fields) {
			header.Add("Trailer", f.name)
		}
	}
	if hasToken(w.header.Get("Connection"), "close") {
		header.Set("Connection", "close") // which net/http turns into a GOAWAY
	}
	x.next.begun = true
	return x.addHead(w.status, header)
}

func (x *http2Exchange) sendShort(w *response, contentType string, body []byte) error {
	if err := x.sendHead(w, contentType, true); err != nil || len(body) == 0 {
		return err
	}
	return x.sendBody(body)
}

func (x *http2Exchange) addHead(status int, header http.Header) error {
	if x.err == nil {
		x.next.heads = append(x.next.heads, http2Head{status, header})
		x.flushLater()
	}
	return x.err
}

func (x *http2Exchange) sendBody(p []byte) error {
	switch {
	case x.err != nil:
		return x.err
	case x.queued.Len() == 0 && x.next.body.Len()+len(p) <= writePiece:
		x.next.body = buffer.Append(x.next.body, p)
		x.hold(len(p))
	default:
		x.changeQueue(func() { x.queued.Add(p) })
	}
	x.flushLater()
	return x.err
}

func (*http2Exchange) chunked() bool { return false }

func (x *http2Exchange) sendShared(s *buffer.Shared) error {
	if x.err == nil {
		x.changeQueue(func() { x.queued.AddShared(s) })
		x.flushLater()
	}
	return x.err
}

// changeQueue keeps the count of the queue's memory true.
func (x *http2Exchange) changeQueue(change func()) {
	before := x.queueCost()
	change()
	x.hold(x.queueCost() - before)
}

// queueCost is more than the allowance even for shared bytes, so that the stream can be evicted for them.
func (x *http2Exchange) queueCost() int {
	if x.queued.Len() == 0 {
		return 0
	}
	return max(x.queued.CapWith(0), budget.Allowance+1)
}

func (x *http2Exchange) dropQueue() {
	if x.queued.Len() > 0 {
		x.dropped = true
		x.changeQueue(func() { x.queued.Skip(x.queued.Len()) })
	}
}

func (x *http2Exchange) failure() error { return x.err }
func (x *http2Exchange) backlog() int   { return x.next.body.Len() + x.queued.Len() }

func (x *http2Exchange) hasRoom() bool {
	const mostHeads = 8
	high := seam.Open(x.loop).Config().Watermarks.High
	return x.err == nil && x.backlog() < budget.Piece(high) && len(x.next.heads) < mostHeads
}

func (x *http2Exchange) awaitRoom(t *scheduler.Task) error {
	x.request.timeline.AwaitClient(1)
	defer x.request.timeline.AwaitClient(-1)
	err := x.changed.Until(t, func() bool { return x.err != nil || !x.running || x.hasRoom() })
	return cmp.Or(err, x.err)
}

// flushLater lets a handler that is about to return end its stream in the same batch.
func (x *http2Exchange) flushLater() {
	if !x.flushDue {
		x.flushDue = true
		seam.Open(x.loop.Loop).Pend(seam.Func(func() {
			x.flushDue = false
			x.flush()
		}))
	}
}

func (x *http2Exchange) flush() {
	if x.err != nil {
		x.dropQueue()
	}
	if x.inFlight {
		return
	}
	if x.next.body == nil && x.queued.Len() > 0 {
		x.changeQueue(func() { x.next.body = x.queued.Take(budget.Send(writePiece)) })
		x.hold(x.next.body.Len())
	}
	batch, rest := x.next, http2Batch{begun: x.next.begun}
	if x.queued.Len() > 0 { // the end of the stream has to wait
		rest.last, rest.cut, rest.trailer = batch.last, batch.cut, batch.trailer
		batch.last, batch.cut, batch.trailer = false, false, nil
	}
	batch.cut = batch.cut || batch.last && x.dropped
	if batch.heads != nil || batch.body != nil || batch.last {
		x.inFlight, x.next = true, rest
		x.batches <- batch
		x.changed.Wake()
	}
}

func (x *http2Exchange) written(batch http2Batch, err error) {
	if batch.body != nil {
		defer batch.body.Put()
	}
	if batch.last {
		x.lastWritten = true
		x.leave()
		return
	}
	if x.inFlight = false; err != nil {
		x.fail(err)
		x.dropQueue()
	}
	x.progress(batch.body.Len())
	x.hold(-batch.body.Len())
	x.flush()
}

func (x *http2Exchange) full() bool    { return seam.Open(x.loop).Full(x.owner.raw) }
func (x *http2Exchange) closing() bool { return seam.Open(x.loop).Closing(x.owner.raw) }

// Evict resets the stream, and spares its siblings.
func (x *http2Exchange) Evict() {
	x.fail(budget.ErrExhausted)
	x.dropped = true
	x.flushLater() // which drops the queue
	go x.timeout.expire()
}

// AwaitsPeer leaves a connection that is behind to be judged as a whole, as its streams delay each other.
func (x *http2Exchange) AwaitsPeer() bool {
	if x.full() {
		return seam.Open(x.loop).Blocked(x.owner.raw)
	}
	return x.inFlight || x.wanting
}
