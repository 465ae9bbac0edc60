package h2

// This file is a stream's response: its head, the queue of its body, and its end.

import (
	"cmp"
	"net/http"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

// reply is the progress of a response.
type reply struct {
	sendWindow int64
	line       *list.List[*stream] // the one that it is in, or nil
	// unsent is what the handler has yet to give of a whole body that has no trailer, or else unknown.
	unsent  int64
	ending  ending
	whole   bool // the handler's result
	sentEnd bool
	stall   writeWait
}

// ending is what follows the queue.
type ending uint8

const (
	notEnding ending = iota
	endWhole
	endWithTrailer
	endCut // a reset, so that the client can tell
)

func (x *stream) Inform(status int, fields *exchange.Fields) error {
	if x.err != nil {
		return x.err
	}
	if status == http.StatusContinue {
		x.upload.continueOwed = false
	}
	c := x.conn
	start := len(c.buffer())
	out := c.encoder.AppendStatus(http2.BeginHeaders(c.out), status)
	c.out = http2.EndHeaders(c.appendFields(out, fields.List), start, x.id, false)
	c.commitSoon()
	return nil
}

func (x *stream) SendHead(w *exchange.Response, contentType string, whole bool) error {
	if x.err == nil {
		x.sendHead(w, contentType, whole)
		x.conn.commitSoon()
	}
	return x.err
}

func (x *stream) SendShort(w *exchange.Response, contentType string, body []byte) error {
	if x.err != nil {
		return x.err
	}
	x.sendHead(w, contentType, true)
	err := x.SendBody(body)
	x.conn.commitSoon()
	return err
}

func (x *stream) sendHead(w *exchange.Response, contentType string, whole bool) {
	c := x.conn
	if whole && len(w.Trailer.List) == 0 {
		x.unsent = w.Length
		if !exchange.StatusAllowsBody(w.Status) {
			x.unsent = 0
		}
	}
	ends := x.request.IsHead() || x.mayEnd()
	start := len(c.buffer())
	out := c.encoder.AppendStatus(http2.BeginHeaders(c.out), w.Status)
	c.out = http2.EndHeaders(x.appendHead(out, w, contentType), start, x.id, ends)
	if ends {
		x.ending = endWhole
		x.noteEnd()
		if !whole {
			x.clientFinished() // no write would ever fail
		}
	}
	if len(w.Header.List) > 0 && exchange.HasToken(w.Header.Get("Connection"), "close") {
		c.beginShutdown()
	}
}

// mayEnd reports whether the client need not wait for the handler's return. The end would stop an upload that the handler may yet read.
func (x *stream) mayEnd() bool {
	return x.unsent == 0 && (x.upload.ended || !x.request.InHandler || x.request.Adapter != nil)
}

func (x *stream) appendHead(out []byte, w *exchange.Response, contentType string) []byte {
	c, hasDate, announces := x.conn, w.Undated, x.request.Adapter != nil
	if len(w.Header.List) > 0 {
		out = c.appendFields(out, w.Header.List)
		for _, f := range w.Header.List {
			hasDate, announces = hasDate || f.Is("Date"), announces || f.Is("Trailer")
			if f.Is("Content-Type") {
				contentType = ""
			}
		}
	}
	if !hasDate {
		out = c.encoder.AppendField(out, "date", c.service.Date())
	}
	if !exchange.StatusAllowsBody(w.Status) {
		return out
	}
	switch contentType {
	case "":
	case exchange.PlainText:
		out = c.encoder.AppendField(out, "content-type", exchange.PlainText)
	default:
		out = c.encoder.AppendField(out, "content-type", http1.CleanValue(contentType))
	}
	if w.Length != exchange.UnknownLength {
		out = http2.AppendLength(out, w.Length)
	}
	for _, f := range w.Trailer.List {
		if !announces && !f.IsFraming() {
			out = c.encoder.AppendField(out, "trailer", http.CanonicalHeaderKey(f.Name))
		}
	}
	return out
}

// appendFields leaves out those of an HTTP/1 connection, for which a client would refuse the response.
func (c *conn) appendFields(out []byte, fields []exchange.Field) []byte {
	for _, f := range fields {
		if name := c.service.lowerName(f.Name); name != "content-length" && !http2.IsConnectionField(name) {
			out = c.encoder.AppendField(out, name, http1.CleanValue(f.Value))
		}
	}
	return out
}

func (x *stream) SendBody(p []byte) error {
	if x.err != nil || len(p) == 0 {
		return x.err
	}
	c, size := x.conn, int64(len(p))
	if x.unsent > 0 {
		x.unsent -= size
	}
	ends := x.mayEnd()
	if ends {
		x.ending = endWhole
	}
	if ends && x.queued.Len() == 0 && size <= min(x.sendWindow, c.sendWindow, http2.MaxPayload) && !c.full {
		c.out = append(x.beginFrame(len(p), true), p...)
		x.noteEnd()
		c.commitSoon()
		return nil
	}
	x.beginQueueing()
	x.queued.Add(p)
	return x.noteQueued()
}

func (*stream) Chunked() bool { return false }

func (x *stream) SendShared(s *buffer.Shared) error {
	if x.err != nil {
		return x.err
	}
	x.beginQueueing()
	x.queued.AddShared(s)
	return x.noteQueued()
}

func (x *stream) noteQueued() error {
	x.conn.schedule(x)
	x.conn.sendLater()
	x.updateHeld()
	return x.err
}

// growSendWindow reports false if the window would be larger than any may be.
func (x *stream) growSendWindow(by int64) bool {
	x.sendWindow += by
	if x.sendWindow <= 0 {
		x.leaveLine()
	}
	x.conn.schedule(x)
	return x.sendWindow <= http2.MaxWindow
}

// beginFrame returns the connection's output, with the header of a DATA frame at its end.
func (x *stream) beginFrame(size int, endStream bool) []byte {
	c := x.conn
	x.sendWindow, c.sendWindow = x.sendWindow-int64(size), c.sendWindow-int64(size)
	c.controlFrames.earn(framesEarned)
	c.dataEnd = c.committed + int64(len(c.out)+http2.HeaderSize+size)
	return http2.AppendDataHeader(c.buffer(), x.id, size, endStream)
}

// sendFrame is x's turn. It may release x.
func (x *stream) sendFrame() {
	c := x.conn
	size := int(min(x.sendWindow, c.sendWindow, int64(min(x.queued.Len(), http2.MaxPayload))))
	last := size == x.queued.Len() && x.ending == endWhole
	c.out = x.queued.MoveTo(x.beginFrame(size, last), size)
	x.leaveLine()
	c.schedule(x)
	x.noteSent(size)
	x.updateHeld()
	if x.changed.Awaited() && x.HasRoom() {
		x.changed.Wake()
	}
	if last {
		x.noteEnd()
	} else if x.queued.Len() == 0 && x.ending != notEnding {
		x.sendEnd()
	}
}

// endResponse is called while x cannot be released.
func (x *stream) endResponse(whole bool) {
	switch {
	case !x.isOpen || x.ending != notEnding:
		return
	case !whole || x.err != nil:
		x.ending = endCut
	case len(x.response.Trailer.List) > 0:
		x.ending = endWithTrailer
	default:
		x.ending = endWhole
	}
	if x.queued.Len() == 0 {
		x.sendEnd()
	}
}

// sendEnd needs no window. It may release x.
func (x *stream) sendEnd() {
	c := x.conn
	start := len(c.buffer())
	if x.ending == endCut {
		x.reset(http2.InternalError, errResponseCut)
		return
	}
	if x.ending == endWithTrailer {
		c.out = c.appendFields(http2.BeginHeaders(c.out), x.response.Trailer.List)
	}
	if len(c.out) > start+http2.HeaderSize {
		c.out = http2.EndHeaders(c.out, start, x.id, true)
	} else {
		c.out = http2.AppendDataHeader(c.out[:start], x.id, 0, true)
	}
	x.noteEnd()
}

// noteEnd follows the frame that ends the response. It may release x.
func (x *stream) noteEnd() {
	x.sentEnd = true
	x.conn.noteServed()
	if x.upload.ended {
		x.close(nil)
	} else {
		x.leaveUpload()
	}
}

func (x *stream) Flush() {
	c := x.conn
	if c.phase != closed {
		c.sendQueued()
		c.commit()
		c.raw.Flush()
		c.sendLater() // other streams may have ended
	}
}

func (x *stream) Failure() error { return x.err }

func (x *stream) Backlog() int { return x.queued.Len() }

func (x *stream) HasRoom() bool {
	return x.err == nil && x.queued.Len() < budget.Piece(x.conn.service.Cfg.Watermarks.High) && (!x.conn.congested || !x.isOpen)
}

func (x *stream) AwaitRoom(t *scheduler.Task) error {
	x.request.Timeline.AwaitClient(1)
	defer x.request.Timeline.AwaitClient(-1)
	err := x.changed.Until(t, func() bool { return x.err != nil || !x.Running || x.HasRoom() })
	return cmp.Or(err, x.err)
}
