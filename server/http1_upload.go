package server

import (
	"io"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/scheduler"
)

// mostDiscarded is how much of an unread body is skipped to keep its connection; beyond it a new one is cheaper.
const mostDiscarded = 256 << 10

// upload is the progress of a request's body.
type upload struct {
	left         int64 // of a body with a length
	chunked      bool
	continueOwed bool
	skipsChunks  bool             // unread ones too are discarded after the response
	asked        bool             // the handler has begun to read
	answered     bool             // the handler has given its whole response
	discarding   bool             // what arrives is dropped, as the client takes no output before it has sent all
	stallCheck   *scheduler.Timer // runs while the body is read ahead of full output
	err          error
	chunks       http1.Chunks
}

func (s *http1Session) beginUpload() {
	u, length := &s.upload, s.parser.ContentLength
	u.left, u.chunked, u.skipsChunks, u.asked = max(length, 0), length < 0, false, false
	u.continueOwed, u.err = s.parser.ExpectContinue && length != 0, nil
	if u.chunked {
		u.chunks.Reset()
	}
}

func (u *upload) done() bool { return u.left == 0 && (!u.chunked || u.chunks.Done()) }

// skippable reports whether the rest of the body is sure to come, and short enough to discard.
func (u *upload) skippable() bool {
	return u.done() || u.err == nil && !u.continueOwed && !u.chunked && u.left <= mostDiscarded
}

func (s *http1Session) bodyArrived() bool {
	u := &s.upload
	return !u.chunked && !u.continueOwed && u.err == nil && int64(s.input.Len()) >= u.left
}

func (s *http1Session) nextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	u := &s.upload
	u.asked = true
	if u.continueOwed && !s.response.committed {
		if err := s.inform(http.StatusContinue, &fieldList{}); err != nil {
			return nil, err
		}
	}
	for u.err == nil {
		switch {
		case u.done():
			return nil, io.EOF
		case s.input.Len() > 0:
			if data := s.takeBodyBytes(limit); len(data) > 0 {
				return data, nil
			}
		case s.ended || s.closing():
			u.err = io.ErrUnexpectedEOF
		case s.request.bodyTimedOut():
			u.err = asError(errBodyTimeout)
		default:
			s.wantInput()
			if err := s.request.awaitBodyBytes(t, s); err != nil && !s.closing() {
				return nil, err
			}
		}
	}
	return nil, u.err
}

func (s *http1Session) takeBodyBytes(limit int) (data []byte) {
	u, input := &s.upload, s.input.Bytes()
	consumed := 0
	if u.chunked {
		var err error
		if data, consumed, err = u.chunks.Next(input, limit, &s.service.cfg.Limits); err != nil {
			u.err = asError(asStatusError(err))
		}
	} else {
		consumed = int(min(int64(min(len(input), limit)), u.left))
		data, u.left = input[:consumed], u.left-int64(consumed)
	}
	s.input.Skip(consumed)
	s.request.creditBodyBytes(len(data))
	return data
}

func (s *http1Session) setReadTimeout(d time.Duration) { s.conn.SetReadTimeout(d) }
func (s *http1Session) readTimeLeft() time.Duration    { return seam.Open(s.loop).ReadTimeLeft(s.conn) }

func (s *http1Session) leaveBody(rest unreadBody) {
	s.upload.answered = true
	switch rest {
	case closeConnection:
		s.framing.closeAfter = true
	case skipChunksAfterResponse:
		s.upload.skipsChunks = true
	case skipChunksNow:
		s.skipChunks()
	}
}

// discardBody skips what the handler left, so that it is never taken for a request.
func (s *http1Session) discardBody() (skipped bool) {
	if s.upload.stallCheck != nil {
		s.dropArrived()
	}
	if s.upload.skipsChunks {
		s.skipChunks()
	}
	for u := &s.upload; !u.done(); {
		if !u.skippable() {
			return false
		}
		if _, err := s.nextBodyBytes(s.task, mostDiscarded); err != nil {
			return false
		}
	}
	return true
}

// skipChunks awaits the end of a short chunked body that was left unread, as net/http does, to keep the connection.
func (s *http1Session) skipChunks() {
	for left := mostDiscarded; left > 0 && s.upload.chunked && !s.upload.continueOwed && !s.framing.closeAfter; {
		data, err := s.nextBodyBytes(s.task, left)
		if left -= len(data); err != nil {
			return
		}
	}
}
