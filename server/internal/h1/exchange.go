package h1

// This file begins and ends one request of a session.

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/server/internal/exchange"
)

func (s *connSession) beginExchange(head []byte) {
	p, r := &s.parser, &s.request
	if p.ContentLength != 0 {
		s.ownHead = append(s.ownHead[:0], head...)
		head = s.ownHead
	}
	s.head, s.headTimed = head, false
	r.Method, r.Path, r.RawQuery, r.Host = p.Method.Of(head), p.Path.Of(head), p.Query.Of(head), p.Host.Of(head)
	if len(r.Path) == 0 && string(r.Method) != http.MethodConnect {
		r.Path = exchange.BytesOf("/")
	}
	r.ContentLength = p.ContentLength
	var arrived []byte
	if p.ContentLength > 0 && !p.ExpectContinue {
		arrived = s.Input.Bytes()[:min(int64(s.Input.Len()), p.ContentLength)]
	}
	r.Begin(s.Task, arrived)
	s.beginUpload()
	if s.addrs != nil && s.addrs.deadline != nil {
		s.addrs.deadline.superseded = true
	}
	s.framing = responseFraming{closeAfter: p.Close}
}

// endExchange reports whether the connection can carry another request. It awaits only while the task is running.
func (s *connSession) endExchange(result error) (keepAlive bool) {
	if s.request.EndHandler() {
		s.noReuse, s.framing.closeAfter = true, true
	}
	defer s.resetExchange()
	result = s.response.FinishSending(result, s.Running && !s.handedOver)
	if s.handedOver {
		s.request.EndMeasuring(s.response.StatusFor(result))
		if result != nil && !errors.Is(result, http.ErrAbortHandler) {
			_, _ = s.request.Report(result) // there is no response left to put it in
		}
		s.request.End(result)
		return false
	}
	w := &s.response
	whole := s.finishResponse(result)
	s.request.End(result)
	if w.UpgradeTo != nil && result == nil && s.HandOver(w.UpgradeTo) == nil {
		return false
	}
	if !s.closed && s.Running {
		s.Task = tasks.Renew(s.Task)
	}
	keepAlive = whole && !s.framing.closeAfter && s.discardBody()
	if !keepAlive {
		s.Conn.Close()
	}
	return keepAlive
}

func (s *connSession) finishResponse(result error) (whole bool) {
	w := &s.response
	whole = w.Finish(result) && (!s.framing.chunked || s.endChunks() == nil)
	if !whole && w.Committed && !s.framing.showsLoss {
		s.Conn.Abort(errResponseCut) // a FIN would pass for the end of this body
	}
	return whole
}

// FinishEarly closes the connection, as its next request would have to wait for the handler.
func (s *connSession) FinishEarly(result error) {
	s.framing.closeAfter = true
	s.finishResponse(result)
	s.Conn.Close()
}

func (s *connSession) resetExchange() {
	s.parser.Reset()
	if s.upload.stallCheck != nil {
		s.endReadingAhead()
	}
	s.EndMessage()
	s.request.Reset()
}

// reject answers a request that no handler will see, and closes.
func (s *connSession) reject(answer *exchange.ErrorReply) {
	s.request.Method = nil
	if bytes.HasPrefix(bytes.TrimLeft(s.Input.Bytes(), "\r\n"), []byte("HEAD ")) {
		s.request.Method = exchange.BytesOf(http.MethodHead)
	}
	s.framing = responseFraming{closeAfter: true}
	s.request.BeginMeasuring()
	_ = s.response.SendError(answer, nil) // the connection closes either way
	s.request.EndMeasuring(answer.Status)
	s.Conn.Close()
	s.resetExchange()
}
