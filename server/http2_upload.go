package server

import (
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/scheduler"
)

// http2Upload is the progress of a request's body, each read of which blocks a goroutine of its own.
type http2Upload struct {
	err                error
	timer              *scheduler.Timer // the read timeout
	due                time.Duration    // its end, on the loop's clock
	unread             int              // what is counted for net/http's buffer
	received           int64            // the reading goroutine's own
	announced, trailer http.Header
}

func (u *http2Upload) end(err error) {
	if u.err == nil {
		u.err = err
	}
}

// holdUnread counts what net/http may have buffered of the body, which is nothing while a read waits.
func (x *http2Exchange) holdUnread(possible bool) {
	unread := 0
	if length := x.source.ContentLength; possible && length < 0 {
		unread = http2Window
	} else if possible {
		unread = int(min(length, http2Window))
	}
	x.hold(unread - x.upload.unread)
	x.upload.unread = unread
}

// awaitTurn allows for the stream's window and input, besides the message.
func (x *http2Exchange) awaitTurn(t *scheduler.Task, size int) error {
	if x.source.ContentLength != 0 {
		size = min(size, math.MaxInt/2) + http2Window + readAhead
	}
	return x.link.awaitTurn(t, size)
}

func (*http2Exchange) bodyArrived() bool { return false }

func (x *http2Exchange) nextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	for x.input.Len() == 0 {
		switch u := &x.upload; {
		case u.err != nil:
			return nil, u.err
		case x.err != nil:
			u.end(io.ErrUnexpectedEOF)
		case x.request.bodyTimedOut():
			u.end(asError(errBodyTimeout))
		default:
			x.wantInput()
			if err := x.request.awaitBodyBytes(t, x); err != nil && x.err == nil {
				return nil, err
			}
		}
	}
	data := x.input.Bytes()
	data = data[:min(len(data), limit)]
	x.input.Skip(len(data))
	x.request.creditBodyBytes(len(data))
	return data, nil
}

// pauseInput has nothing to stop, as each resumeInput reads only once.
func (*http2Exchange) pauseInput() {}

func (x *http2Exchange) resumeInput() {
	x.holdUnread(false)
	go x.read(budget.Piece(readAhead))
}

func (x *http2Exchange) setReadTimeout(d time.Duration) {
	u, phases := &x.upload, seam.Open(x.loop.Loop)
	if u.timer != nil {
		u.timer.Stop()
	}
	if d == 0 {
		return
	}
	extended := false
	u.due = phases.After(d)
	u.timer = x.loop.SetTimeout(d, func() {
		if grace := phases.Reprieve(extended); grace > 0 {
			extended, u.due = true, phases.After(grace)
			u.timer.Reset(grace)
		} else {
			x.request.expireBody()
		}
	})
}

func (x *http2Exchange) readTimeLeft() time.Duration {
	return max(x.upload.due-seam.Open(x.loop.Loop).Clock(), 0)
}

// read runs on a goroutine, which ends with the stream at the latest.
func (x *http2Exchange) read(size int) {
	if x.source.ContentLength >= 0 {
		size = int(max(min(int64(size), x.source.ContentLength), 1))
	}
	buf := buffer.Get(size)
	n, err := x.source.Body.Read(buf.B[:size])
	// A reader that knows the length asks for no more, and would miss the trailers.
	if x.upload.received += int64(n); err == nil && x.upload.received == x.source.ContentLength && len(x.upload.announced) > 0 {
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
		x.wanting = false
		x.pause()
		if u.err != nil {
			return
		}
		x.input.Add(buf.B[:n])
		x.progress(n)
		x.holdUnread(err == nil)
		u.err, u.trailer = err, trailer
		x.request.wakeBodyReader()
	})
}
