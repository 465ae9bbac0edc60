package server

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/http1"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
)

var (
	errHeaderTimeout = &StatusError{http.StatusRequestTimeout, "the request's header took too long"}
	errHeaderCut     = &StatusError{http.StatusBadRequest, "the request's header ended early"}
	errResponseCut   = errors.New("the handler failed in mid-response")
)

// http1Session serves a connection's requests in order, on one task, for as long
// as it has input. It is then returned to its service.
type http1Session struct {
	link
	service  *httpService
	request  Request
	response Response
	parser   http1.Parser
	head     []byte // what the parser's spans point into
	ownHead  []byte // a copy, since reading a body moves the input
	scratch  []byte
	upload   upload
	framing  responseFraming

	headTimed bool // the header timeout is running
	ended     bool // the client's FIN arrived
	closed    bool
	spoiled   bool // other code may still refer to it, so it is not reused
}

func newHTTP1Session(service *httpService) *http1Session {
	s := &http1Session{service: service}
	s.loop = service.worker.Loop()
	s.request = Request{transport: s, response: &s.response, task: &s.task, worker: service.worker}
	s.response.request = &s.request
	return s
}

func (s *http1Session) OnData(_ *reactor.Conn, p []byte) {
	s.wakeReader()
	s.receive(p, s)
}

func (s *http1Session) OnEnd(*reactor.Conn) {
	s.ended = true
	s.wakeReader()
	switch {
	case !s.running:
		s.rest()
	case s.request.inHandler && s.request.cancelOnHalfClose:
		s.request.cancel(errHalfClosed)
	default:
		s.setDeserted(true)
	}
}

// OnEnding precedes OnEnd while reading is paused.
func (s *http1Session) OnEnding() { s.setDeserted(s.running) }

func (*http1Session) OnDrain(*reactor.Conn) {}

func (s *http1Session) OnTimeout(c *reactor.Conn) {
	switch {
	case s.running: // the body's timeout, or else one that was left from before this request
		s.upload.timedOut = s.upload.reader != nil
		s.wakeReader()
	case s.headTimed:
		s.reject(errHeaderTimeout)
		s.rest()
	default:
		s.service.OnTimeout(c)
	}
}

func (s *http1Session) OnDraining(c *reactor.Conn) {
	switch {
	case s.request.inHandler && s.request.cancelOnDrain:
		s.request.cancel(cluster.ErrDraining)
	case !s.running && !s.headTimed:
		s.service.awaitRequest(c)
	}
}

func (s *http1Session) OnClose(_ *reactor.Conn, err error) {
	if s.closed = true; s.running {
		s.cancelTask(err)
	} else {
		s.release()
	}
}

// Run is the task: it serves every whole request that has arrived.
func (s *http1Session) Run() {
	for s.input.Len() > 0 && s.pace() == nil {
		input := s.input.Bytes()
		n, err := s.parser.Parse(input, &s.service.limits)
		if err != nil {
			s.reject(asStatusError(err))
		}
		if n == 0 {
			return
		}
		s.input.Skip(n)
		s.beginExchange(input[:n])
		if !s.endExchange(s.serve()) {
			return
		}
		s.input.Recycle()
	}
}

// Ended follows Run, outside the task.
func (s *http1Session) Ended(crash error) {
	s.running = false
	if crash != nil {
		s.spoiled, s.framing.closeAfter = true, true
		s.endExchange(crash)
	}
	s.rest()
}

func (s *http1Session) beginExchange(head []byte) {
	p, r := &s.parser, &s.request
	if p.ContentLength != 0 {
		s.ownHead = append(s.ownHead[:0], head...)
		head = s.ownHead
	}
	s.head, s.headTimed, s.request.inHandler = head, false, true
	r.method, r.path, r.rawQuery, r.host = p.Method.Of(head), p.Path.Of(head), p.Query.Of(head), p.Host.Of(head)
	if len(r.path) == 0 && string(r.method) != http.MethodConnect {
		r.path = bytesOf("/")
	}
	r.contentLength, r.maxBodyBytes = p.ContentLength, s.service.cfg.MaxBodyBytes
	s.response.status = http.StatusOK
	s.beginUpload()
	// What follows a CONNECT is not HTTP.
	s.framing = responseFraming{closeAfter: p.Close || string(r.method) == http.MethodConnect}
}

func (s *http1Session) serve() error {
	if string(s.request.path) == "*" {
		return nil // OPTIONS * asks only whether a server is there
	}
	if s.service.shedder.sheds(&s.request) {
		return errOverloaded
	}
	return s.service.handler.Serve(&s.response, &s.request)
}

// endExchange reports whether the connection can carry another request. It awaits only if so far it can.
func (s *http1Session) endExchange(result error) (keepAlive bool) {
	s.request.inHandler = false
	if s.request.closeBody() {
		s.spoiled, s.framing.closeAfter = true, true
	}
	whole := s.response.conclude(result) && s.endBody() == nil
	if !whole && !s.framing.showsLoss {
		s.conn.Abort(errResponseCut) // a FIN would pass for the end of this body
	}
	if !s.closed {
		seam.Open(s.loop.Loop).Renew(&s.task)
	}
	if keepAlive = whole && !s.framing.closeAfter && s.discardBody(); !keepAlive {
		s.conn.Close()
	}
	s.forgetExchange()
	return keepAlive
}

func (s *http1Session) forgetExchange() {
	s.parser.Reset()
	s.endMessage()
	s.request.requestState = requestState{}
	s.response.responseState = responseState{}
	s.response.header.reset()
	s.response.trailer.reset()
}

// reject answers a request that no handler will see, and closes.
func (s *http1Session) reject(answer *StatusError) {
	s.request.method = nil
	if bytes.HasPrefix(bytes.TrimLeft(s.input.Bytes(), "\r\n"), []byte("HEAD ")) {
		s.request.method = bytesOf(http.MethodHead)
	}
	s.framing = responseFraming{closeAfter: true}
	_ = s.response.refuse(answer) // the connection closes either way
	s.conn.Close()
	s.forgetExchange()
}

// rest sets up the wait for more input, while no task is running.
func (s *http1Session) rest() {
	// Some clients send an empty line after a body, which does not begin a request.
	partial := s.input.Len() > 0 && len(bytes.TrimLeft(s.input.Bytes(), "\r\n")) > 0
	if s.ended && partial && !s.closing() {
		s.reject(errHeaderCut)
	} else if s.ended {
		s.conn.Close()
	}
	switch {
	case s.input.Len() == 0 || s.closing():
		s.service.awaitRequest(s.conn)
		s.release()
		return
	case !partial:
		s.service.awaitRequest(s.conn)
	case !s.headTimed:
		s.headTimed = true
		s.conn.SetReadTimeout(s.service.cfg.HeaderTimeout)
	}
	s.wantInput()
}

func (s *http1Session) release() {
	if s.conn.SetHandler(s.service); s.spoiled {
		s.releaseHoldings()
		seam.Open(s.loop).Release(s.conn)
		return
	}
	if s.input.Len() > 0 {
		s.parser.Reset()
	}
	s.detach()
	s.headTimed, s.ended, s.closed = false, false, false
	// One outsize request must not make a spare large for good.
	const keptHead = 4 << 10
	if max(len(s.head), cap(s.ownHead), cap(s.scratch)) <= keptHead {
		s.service.spares.put(s)
	}
}

func asStatusError(err error) *StatusError {
	if refusal, ok := errors.AsType[*http1.Error](err); ok {
		return &StatusError{refusal.Status, refusal.Reason}
	}
	return errInternal
}
