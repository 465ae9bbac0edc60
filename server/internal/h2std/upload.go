package h2std

import (
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// upload is the progress of a request's body, each read of which blocks a goroutine of its own.
type upload struct {
	err                error
	timer              *scheduler.Timer // the read timeout
	due                time.Duration    // its end, on the loop's clock
	unread             int              // what is counted for net/http's buffer
	received           int64            // the reading goroutine's own
	announced, trailer http.Header
}

func (u *upload) end(err error) {
	if u.err == nil {
		u.err = err
	}
}

// holdUnread counts what net/http may have buffered of the body, which is nothing while a read waits.
func (x *stream) holdUnread(possible bool) {
	unread := 0
	if length := x.source.ContentLength; possible && length < 0 {
		unread = streamWindow
	} else if possible {
		unread = int(min(length, streamWindow))
	}
	x.Hold(unread - x.upload.unread)
	x.upload.unread = unread
}

// AwaitPermit allows for the stream's window and input, besides the message.
func (x *stream) AwaitPermit(t *scheduler.Task, size int) error {
	if x.source.ContentLength != 0 {
		size = min(size, math.MaxInt/2) + streamWindow + session.ReadAhead
	}
	return x.Session.AwaitPermit(t, size)
}

func (*stream) BodyArrived() bool { return false }

func (x *stream) NextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	for x.Input.Len() == 0 {
		switch u := &x.upload; {
		case u.err != nil:
			return nil, u.err
		case x.err != nil:
			u.end(io.ErrUnexpectedEOF)
		case x.request.BodyTimedOut():
			u.end(exchange.AsError(exchange.ReplyBodyTimeout))
		default:
			x.WantInput()
			if err := x.request.AwaitBodyBytes(t, x); err != nil && x.err == nil {
				return nil, err
			}
		}
	}
	data := x.Input.Bytes()
	data = data[:min(len(data), limit)]
	x.Input.Skip(len(data))
	x.request.CreditBodyBytes(len(data))
	return data, nil
}

// PauseInput has nothing to stop, as each ResumeInput reads only once.
func (*stream) PauseInput() {}

func (x *stream) ResumeInput() {
	x.holdUnread(false)
	go x.read(budget.Piece(session.ReadAhead))
}

func (x *stream) SetReadTimeout(d time.Duration) {
	u := &x.upload
	if u.timer != nil {
		u.timer.Stop()
	}
	if d == 0 {
		return
	}
	extended := false
	u.due = x.Core.After(d)
	u.timer = x.Loop.SetTimeout(d, func() {
		if grace := x.Core.StallGrace(extended); grace > 0 {
			extended, u.due = true, x.Core.After(grace)
			u.timer.Reset(grace)
		} else {
			x.request.ExpireBody()
		}
	})
}

func (x *stream) ReadTimeLeft() time.Duration {
	return max(x.upload.due-x.Core.Clock(), 0)
}

// read runs on a goroutine, which ends with the stream at the latest.
func (x *stream) read(size int) {
	if x.source.ContentLength >= 0 {
		size = int(max(min(int64(size), x.source.ContentLength), 1))
	}
	buf := buffer.Get(size)
	n, err := x.source.Body.Read(buf.B[:size])
	// A reader that knows the length asks for no more, and would miss the trailers.
	x.upload.received += int64(n)
	if err == nil && x.upload.received == x.source.ContentLength && len(x.upload.announced) > 0 {
		_, err = x.source.Body.Read(make([]byte, 1))
	}
	var trailer http.Header
	if errors.Is(err, io.EOF) {
		trailer = x.source.Trailer.Clone()
	} else if err != nil {
		err = io.ErrUnexpectedEOF
	}
	x.onLoop(func() {
		defer buf.Put()
		if err != nil && x.source.Context().Err() != nil {
			x.fail(errStreamClosed) // the stream's goroutine may say so only later
		}
		u := &x.upload
		x.AwaitsInput = false
		x.Pause()
		if u.err != nil {
			return
		}
		x.Input.Add(buf.B[:n])
		x.Progress(n)
		x.holdUnread(err == nil)
		u.err, u.trailer = err, trailer
		x.request.WakeBodyReader()
	})
}
