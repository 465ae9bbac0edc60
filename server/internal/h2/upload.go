package h2

// This file is a request's body. The stream's window is its backpressure: it opens only as the handler reads.

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/window"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

// upload is the progress of a request's body.
type upload struct {
	length, received int64 // length may be unknown
	ended            bool
	err              error // once it is set, what arrives is dropped
	trailer          []http2.Field
	awaitsTrailer    bool
	continueOwed     bool

	window window.Window
	wait   readWait
}

func (x *stream) beginUpload(ended bool) {
	u := &x.upload
	u.length, u.ended = x.head.ContentLength, ended
	if ended {
		u.length = 0
		return
	}
	u.window = x.conn.link.Open(x.openedAt)
}

func (u *upload) fail(err error) { u.err = cmp.Or(u.err, err) }

// isWhole reports whether the body may end here.
func (u *upload) isWhole() bool { return u.length < 0 || u.received == u.length }

// receiveData returns the stream error that f amounts to, if any. It may release x.
func (x *stream) receiveData(f *http2.Frame) http2.Code {
	u := &x.upload
	if f.Length > u.window.Credit {
		return http2.FlowControlError
	}
	u.window.Credit -= f.Padding + len(f.Payload)
	u.received += int64(len(f.Payload))
	endsShort := f.EndStream && !u.isWhole() && !x.sentEnd && !x.sentRefusal()
	if u.length >= 0 && u.received > u.length || endsShort {
		return http2.ProtocolError
	}
	if u.err == nil && len(f.Payload) > 0 {
		x.keep(f.Payload)
	}
	switch {
	case f.EndStream:
		if !u.isWhole() {
			u.fail(io.ErrUnexpectedEOF)
		}
		x.endUpload()
	case f.Padding > 0:
		x.openWindow()
	}
	return http2.NoError
}

// sentRefusal reports whether the response has begun with a status at which curl ends a body early.
func (x *stream) sentRefusal() bool {
	return x.response.Committed && x.response.Status >= http.StatusMultipleChoices
}

func (x *stream) keep(data []byte) {
	// Windows cannot be taken back, and those of many streams whose handlers do not read could be far more than the budget.
	if x.Input.Len() > budget.Allowance && !x.request.AwaitsBody() && budget.Estimate() > budget.Limit()/2*3 {
		x.dropInput(budget.ErrExhausted)
		return
	}
	x.Input.Add(data)
	x.Progress(len(data))
	x.AwaitsInput = false
	x.updateHeld()
	x.request.WakeBodyReader()
}

// dropInput makes reads fail from now on.
func (x *stream) dropInput(cause error) {
	x.upload.fail(cause)
	x.AwaitsInput = false
	if x.upload.received == 0 {
		return
	}
	x.Input.Skip(x.Input.Len())
	if x.Running || x.noReuse {
		x.Input.Abandon()
	} else {
		x.Input.Recycle()
	}
	x.updateHeld()
}

// receiveTrailer may release x.
func (x *stream) receiveTrailer(trailer *http2.Head) {
	switch err := http1.CheckFields(trailer.Size, trailer.Count, &x.conn.service.Cfg.Limits); {
	case err != nil:
		x.upload.fail(exchange.AsError(exchange.ReplyFor(err)))
	case trailer.Size > budget.Allowance && budget.Crowded():
		x.upload.fail(budget.ErrExhausted)
	case x.upload.err == nil:
		x.upload.trailer = slices.DeleteFunc(trailer.Fields, func(f http2.Field) bool {
			return f.Name == "content-length" || f.Name == "host" || f.Name == "trailer" // as on HTTP/1
		})
		x.headCost += trailer.Size
	}
	x.endUpload()
}

func (x *stream) endUpload() {
	x.upload.ended, x.upload.continueOwed = true, false
	x.updateHeld()
	x.request.WakeBodyReader()
	if x.sentEnd {
		x.close(nil)
	} else if x.mayEnd() {
		x.endResponse(true) // it waited only for this
	}
}

// readable keeps the last byte until an announced trailer has come, as a reader that knows the length asks for no more.
func (x *stream) readable() int {
	if u := &x.upload; u.awaitsTrailer && !u.ended && u.received == u.length {
		return max(x.Input.Len()-1, 0)
	}
	return x.Input.Len()
}

func (x *stream) arrivedBody() []byte {
	if u := &x.upload; u.length > 0 && u.err == nil && !u.continueOwed {
		return x.Input.Bytes()[:x.readable()]
	}
	return nil
}

func (x *stream) BodyArrived() bool { return x.upload.ended && x.upload.err == nil }

func (x *stream) NextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	u := &x.upload
	if u.continueOwed && !x.response.Committed {
		_ = x.Inform(http.StatusContinue, &exchange.Fields{}) // a failure shows below
	}
	x.Input.Recycle()
	for x.readable() == 0 {
		switch {
		case u.err != nil:
			return nil, u.err
		case u.ended:
			x.updateHeld()
			return nil, io.EOF
		case x.err != nil || !x.isOpen:
			u.err = io.ErrUnexpectedEOF
		case x.request.BodyTimedOut():
			u.err = exchange.AsError(exchange.ReplyBodyTimeout)
		default:
			x.WantInput()
			err := x.request.AwaitBodyBytes(t, x)
			x.AwaitsInput = false
			if err != nil && x.err == nil {
				return nil, err
			}
		}
	}
	data := x.Input.Bytes()[:min(x.readable(), limit)]
	x.Input.Skip(len(data))
	if u.length < 0 {
		x.request.RestoreBodyCredit() // its messages may be few and far between
	} else {
		x.request.CreditBodyBytes(len(data))
	}
	x.openWindow()
	return data, nil
}

// openWindow gives the client back the room that the handler has made, once that is worth a frame.
func (x *stream) openWindow() {
	u, c := &x.upload, x.conn
	hasEnough := u.length >= 0 && int64(u.window.Credit) >= u.length-u.received+http2.MaxPayload // which leaves room for padding
	if u.ended || u.err != nil || !x.isOpen || hasEnough || !u.window.Due(x.Input.Len()) {
		return
	}
	c.out = u.window.AppendGrant(c.buffer(), &c.link, x.id, x.Input.Len(), x.Core.Clock())
	c.commitSoon()
	x.updateHeld()
}

// uploadGrace is how long a client may take to finish or give up a request that has been answered.
const uploadGrace = time.Second

// leaveUpload follows the end of a response whose request has not ended. The reset
// waits, since curl 7 drops a response that it reads together with one.
func (x *stream) leaveUpload() {
	x.Core.Arm(&x.writeTimer, x.Core.After(uploadGrace), (*uploadEnd)(x))
}

type uploadEnd stream

// Run asks the client to send no more, and to keep the response (RFC 9113, section 8.1).
func (e *uploadEnd) Run() {
	c := e.conn
	(*stream)(e).reset(http2.NoError, nil)
	c.settle()
}
