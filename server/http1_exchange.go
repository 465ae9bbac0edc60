package server

// This file begins and ends one request of a session.

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/wire/http1"
)

func (s *http1Session) beginExchange(head []byte) {
	p, r := &s.parser, &s.request
	if p.ContentLength != 0 {
		s.ownHead = append(s.ownHead[:0], head...)
		head = s.ownHead
	}
	s.head, s.headTimed = head, false
	r.method, r.path, r.rawQuery, r.host = p.Method.Of(head), p.Path.Of(head), p.Query.Of(head), p.Host.Of(head)
	if len(r.path) == 0 && string(r.method) != http.MethodConnect {
		r.path = bytesOf("/")
	}
	r.contentLength = p.ContentLength
	var arrived []byte
	if p.ContentLength > 0 && !p.ExpectContinue {
		arrived = s.input.Bytes()[:min(int64(s.input.Len()), p.ContentLength)]
	}
	r.begin(s.task, arrived)
	s.beginUpload()
	if s.peer != nil && s.peer.deadline != nil {
		s.peer.deadline.superseded = true
	}
	s.framing = responseFraming{closeAfter: p.Close}
}

// endExchange reports whether the connection can carry another request. It awaits only while the task is running.
func (s *http1Session) endExchange(result error) (keepAlive bool) {
	if s.request.endHandler() {
		s.spoiled, s.framing.closeAfter = true, true
	}
	defer s.forgetExchange()
	result = s.response.finishSending(result, s.running && !s.handedOver)
	if s.handedOver {
		s.request.endMeasuring(s.response.statusFor(result))
		if result != nil && !errors.Is(result, http.ErrAbortHandler) {
			_, _ = s.request.report(result) // there is no response left to put it in
		}
		s.request.end(result)
		return false
	}
	w := &s.response
	whole := s.conclude(result)
	s.request.end(result)
	if w.successor != nil && result == nil && s.handOver(w.successor) == nil {
		return false
	}
	if !s.closed && s.running {
		s.task = seam.Open(s.loop.Loop).Renew(s.task)
	}
	if keepAlive = whole && !s.framing.closeAfter && s.discardBody(); !keepAlive {
		s.conn.Close()
	}
	return keepAlive
}

func (s *http1Session) conclude(result error) (whole bool) {
	w := &s.response
	whole = w.concludeMeasured(result) && s.endBody() == nil
	if !whole && w.committed && !s.framing.showsLoss {
		s.conn.Abort(errResponseCut) // a FIN would pass for the end of this body
	}
	return whole
}

// concludeEarly closes the connection, as its next request would have to wait for the handler.
func (s *http1Session) concludeEarly(result error) {
	s.framing.closeAfter = true
	s.conclude(result)
	s.conn.Close()
}

func (s *http1Session) forgetExchange() {
	s.parser.Reset()
	if s.upload.stallCheck != nil {
		s.endReadingAhead()
	}
	s.endMessage()
	s.request.reset()
}

// reject answers a request that no handler will see, and closes.
func (s *http1Session) reject(answer *errorReply) {
	s.request.method = nil
	if bytes.HasPrefix(bytes.TrimLeft(s.input.Bytes(), "\r\n"), []byte("HEAD ")) {
		s.request.method = bytesOf(http.MethodHead)
	}
	s.framing = responseFraming{closeAfter: true}
	s.request.beginMeasuring()
	_ = s.response.refuse(answer, nil) // the connection closes either way
	s.request.endMeasuring(answer.Status)
	s.conn.Close()
	s.forgetExchange()
}

func asStatusError(err error) *errorReply {
	if refusal, ok := errors.AsType[*http1.Error](err); ok {
		return &errorReply{Status: refusal.Status, Message: refusal.Reason}
	}
	return errInternal
}
