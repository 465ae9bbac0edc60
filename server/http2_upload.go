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
	reading            bool
	err                error
	credit             time.Duration // as in upload
	unread             int           // what is counted for net/http's buffer
	received           int64         // the reading goroutine's own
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
		if x.upload.err != nil {
			return nil, x.upload.err
		}
		if err := x.awaitBodyBytes(t); err != nil {
			return nil, err
		}
	}
	data := x.input.Bytes()
	data = data[:min(len(data), limit)]
	x.input.Skip(len(data))
	x.upload.credit = x.owner.service.cfg.earnCredit(x.upload.credit, len(data))
	return data, nil
}

func (x *http2Exchange) awaitBodyBytes(t *scheduler.Task) error {
	u, phases := &x.upload, seam.Open(x.loop.Loop)
	if x.wantInput(); !u.reading {
		u.reading = true
		x.holdUnread(false)
		go x.read(budget.Piece(readAhead))
	}
	due := phases.After(u.credit)
	var timeout *scheduler.Timer
	reprieved := false
	timeout = x.loop.SetTimeout(u.credit, func() {
		if reprieve := phases.Reprieve(reprieved); reprieve > 0 {
			reprieved, due = true, phases.After(reprieve)
			timeout.Reset(reprieve)
		} else if !x.request.patient {
			u.end(errBodyTimeout)
			x.changed.Wake()
		}
	})
	err := x.awaitClient(t, func() bool { return !u.reading || u.err != nil })
	timeout.Stop()
	if !x.request.patient {
		u.credit = max(due-phases.Clock(), 0)
	}
	if x.err != nil {
		u.end(io.ErrUnexpectedEOF)
		return nil
	}
	return err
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
		if u.reading, x.wanting = false, false; u.err != nil {
			return
		}
		x.input.Add(buf.B[:n])
		x.progress(n)
		x.holdUnread(err == nil)
		u.err, u.trailer = err, trailer
		x.changed.Wake()
	})
}
