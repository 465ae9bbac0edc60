package h2std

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
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// hopFields belong to an HTTP/1 connection. An HTTP/2 client refuses a response that has one.
var hopFields = []string{"Keep-Alive", "Proxy-Connection", "Upgrade"}

// sendable treats text as HTTP/1.1 does, where net/http would drop the field.
func sendable(fields []exchange.Field) (clean []exchange.Field) {
	for _, f := range fields {
		if !f.IsFraming() && !slices.ContainsFunc(hopFields, f.Is) {
			clean = append(clean, exchange.Field{Name: f.Name, Value: http1.CleanValue(f.Value)})
		}
	}
	return clean
}

func (x *stream) Inform(status int, fields *exchange.Fields) error {
	return x.addHead(status, (&exchange.Fields{List: sendable(fields.List)}).HTTPHeader())
}

func (x *stream) SendHead(w *exchange.Response, contentType string, _ bool) error {
	header := (&exchange.Fields{List: sendable(w.Header.List)}).HTTPHeader()
	// A key without values keeps net/http from adding that field.
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil
		if contentType != "" && exchange.StatusAllowsBody(w.Status) {
			header.Set("Content-Type", http1.CleanValue(contentType))
		}
	}
	if w.Undated && header["Date"] == nil {
		header["Date"] = nil
	}
	header["Content-Length"] = nil
	if w.Length != exchange.UnknownLength && exchange.StatusAllowsBody(w.Status) {
		header.Set("Content-Length", strconv.FormatInt(w.Length, 10))
	}
	if header["Trailer"] == nil {
		for _, f := range sendable(w.Trailer.List) {
			header.Add("Trailer", f.Name)
		}
	}
	if exchange.HasToken(w.Header.Get("Connection"), "close") {
		header.Set("Connection", "close") // which net/http turns into a GOAWAY
	}
	x.next.begun = true
	return x.addHead(w.Status, header)
}

func (x *stream) SendShort(w *exchange.Response, contentType string, body []byte) error {
	if err := x.SendHead(w, contentType, true); err != nil || len(body) == 0 {
		return err
	}
	return x.SendBody(body)
}

func (x *stream) addHead(status int, header http.Header) error {
	if x.err == nil {
		x.next.heads = append(x.next.heads, responseHead{status, header})
		x.flushLater()
	}
	return x.err
}

func (x *stream) SendBody(p []byte) error {
	switch {
	case x.err != nil:
		return x.err
	case x.queued.Len() == 0 && x.next.body.Len()+len(p) <= exchange.WritePiece:
		x.next.body = buffer.Append(x.next.body, p)
		x.Hold(len(p))
	default:
		x.changeQueue(func() { x.queued.Add(p) })
	}
	x.flushLater()
	return x.err
}

func (*stream) Chunked() bool { return false }

func (x *stream) SendShared(s *buffer.Shared) error {
	if x.err == nil {
		x.changeQueue(func() { x.queued.AddShared(s) })
		x.flushLater()
	}
	return x.err
}

// changeQueue keeps the count of the queue's memory true.
func (x *stream) changeQueue(change func()) {
	before := x.queueCost()
	change()
	x.Hold(x.queueCost() - before)
}

// queueCost is more than the allowance even for shared bytes, so that the stream can be evicted for them.
func (x *stream) queueCost() int {
	if x.queued.Len() == 0 {
		return 0
	}
	return max(x.queued.CapWith(0), budget.Allowance+1)
}

func (x *stream) dropQueue() {
	if x.queued.Len() > 0 {
		x.dropped = true
		x.changeQueue(func() { x.queued.Skip(x.queued.Len()) })
	}
}

func (x *stream) Failure() error { return x.err }

func (x *stream) Backlog() int { return x.next.body.Len() + x.queued.Len() }

func (x *stream) HasRoom() bool {
	const mostHeads = 8
	high := x.owner.service.Cfg.Watermarks.High
	return x.err == nil && x.Backlog() < budget.Piece(high) && len(x.next.heads) < mostHeads
}

func (x *stream) AwaitRoom(t *scheduler.Task) error {
	x.request.Timeline.AwaitClient(1)
	defer x.request.Timeline.AwaitClient(-1)
	err := x.changed.Until(t, func() bool { return x.err != nil || !x.Running || x.HasRoom() })
	return cmp.Or(err, x.err)
}

// flushLater lets a handler that is about to return end its stream in the same batch.
func (x *stream) flushLater() {
	if !x.flushDue {
		x.flushDue = true
		x.Core.Pend(seam.Func(func() {
			x.flushDue = false
			x.Flush()
		}))
	}
}

func (x *stream) Flush() {
	if x.err != nil {
		x.dropQueue()
	}
	if x.inFlight {
		return
	}
	if x.next.body == nil && x.queued.Len() > 0 {
		x.changeQueue(func() { x.next.body = x.queued.Take(budget.Send(exchange.WritePiece)) })
		x.Hold(x.next.body.Len())
	}
	batch, rest := x.next, outputBatch{begun: x.next.begun}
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

func (x *stream) written(batch outputBatch, err error) {
	if batch.body != nil {
		defer batch.body.Put()
	}
	if batch.last {
		x.lastWritten = true
		x.leave()
		return
	}
	x.inFlight = false
	if err != nil {
		x.fail(err)
		x.dropQueue()
	}
	x.Progress(batch.body.Len())
	x.Hold(-batch.body.Len())
	x.Flush()
}

func (x *stream) Full() bool { return session.Sockets.Full(x.owner.raw) }

func (x *stream) Closing() bool { return session.Sockets.Closing(x.owner.raw) }

// Evict resets the stream, and spares its siblings.
func (x *stream) Evict() {
	x.fail(budget.ErrExhausted)
	x.dropped = true
	x.flushLater() // which drops the queue
	go x.timeout.expire()
}

// AwaitsPeer leaves a connection that is behind to be judged as a whole, as its streams delay each other.
func (x *stream) AwaitsPeer() bool {
	if x.Full() {
		return session.Sockets.Blocked(x.owner.raw)
	}
	return x.inFlight || x.AwaitsInput
}
