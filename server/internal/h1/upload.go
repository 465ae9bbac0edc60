package h1

import (
	"io"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

// maxDiscarded is how much of an unread body is skipped to keep its connection; beyond it a new one is cheaper.
const maxDiscarded = 256 << 10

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

func (s *connSession) beginUpload() {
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
	return u.done() || u.err == nil && !u.continueOwed && !u.chunked && u.left <= maxDiscarded
}

func (s *connSession) BodyArrived() bool {
	u := &s.upload
	return !u.chunked && !u.continueOwed && u.err == nil && int64(s.Input.Len()) >= u.left
}

func (s *connSession) NextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	u := &s.upload
	u.asked = true
	if u.continueOwed && !s.response.Committed {
		if err := s.Inform(http.StatusContinue, &exchange.Fields{}); err != nil {
			return nil, err
		}
	}
	for u.err == nil {
		switch {
		case u.done():
			return nil, io.EOF
		case s.Input.Len() > 0:
			if data := s.takeBodyBytes(limit); len(data) > 0 {
				return data, nil
			}
		case s.ended || s.Closing():
			u.err = io.ErrUnexpectedEOF
		case s.request.BodyTimedOut():
			u.err = exchange.AsError(exchange.ReplyBodyTimeout)
		default:
			s.WantInput()
			if err := s.request.AwaitBodyBytes(t, s); err != nil && !s.Closing() {
				return nil, err
			}
		}
	}
	return nil, u.err
}

func (s *connSession) takeBodyBytes(limit int) (data []byte) {
	u, input := &s.upload, s.Input.Bytes()
	consumed := 0
	if u.chunked {
		var err error
		if data, consumed, err = u.chunks.Next(input, limit, &s.service.Cfg.Limits); err != nil {
			u.err = exchange.AsError(exchange.ReplyFor(err))
		}
	} else {
		consumed = int(min(int64(min(len(input), limit)), u.left))
		data, u.left = input[:consumed], u.left-int64(consumed)
	}
	s.Input.Skip(consumed)
	s.request.CreditBodyBytes(len(data))
	return data
}

func (s *connSession) SetReadTimeout(d time.Duration) { s.Conn.SetReadTimeout(d) }

func (s *connSession) ReadTimeLeft() time.Duration { return seam.Open(s.Loop).ReadTimeLeft(s.Conn) }

func (s *connSession) LeaveBody(rest exchange.UnreadBody) {
	s.upload.answered = true
	switch rest {
	case exchange.CloseConnection:
		s.framing.closeAfter = true
	case exchange.SkipChunksAfterResponse:
		s.upload.skipsChunks = true
	case exchange.SkipChunksNow:
		s.skipChunks()
	}
}

// discardBody skips what the handler left, so that it is never taken for a request.
func (s *connSession) discardBody() (skipped bool) {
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
		if _, err := s.NextBodyBytes(s.Task, maxDiscarded); err != nil {
			return false
		}
	}
	return true
}

// skipChunks awaits the end of a short chunked body that was left unread, as net/http does, to keep the connection.
func (s *connSession) skipChunks() {
	for left := maxDiscarded; left > 0 && s.upload.chunked && !s.upload.continueOwed && !s.framing.closeAfter; {
		data, err := s.NextBodyBytes(s.Task, left)
		left -= len(data)
		if err != nil {
			return
		}
	}
}
