package server

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
)

// http2Preface is how a client begins that knows the server to speak HTTP/2.
const http2Preface = "PRI * HTTP/2.0"

var (
	errHeaderTimeout = &errorReply{Status: http.StatusRequestTimeout, Message: "the request's header took too long"}
	errHeaderCut     = &errorReply{Status: http.StatusBadRequest, Message: "the request's header ended early"}
	errResponseCut   = errors.New("the handler failed in mid-response")
)

// http1Session serves a connection's requests in order, on one task, for as long
// as it has input. It is then returned to its service.
type http1Session struct {
	connLink
	service  *http1Service
	peer     *acquaintance // nil until an http.Handler needs it
	request  request
	response response
	parser   http1.Parser
	head     []byte // what the parser's spans point into
	ownHead  []byte // a copy, since reading a body moves the input
	scratch  []byte
	upload   upload
	framing  responseFraming

	headTimed  bool // the header timeout is running
	ended      bool // the client's FIN arrived
	closed     bool
	handedOver bool // the connection has another handler
	spoiled    bool // other code may still refer to it, so it is not reused
}

func newHTTP1Session(service *http1Service) *http1Session {
	s := &http1Session{service: service}
	s.setUp(service.worker.Loop(), &s.connLink)
	s.request.setUp(service.service, s, &s.response, s.task)
	s.request.owner = s
	return s
}

func (s *http1Session) OnData(_ *reactor.Conn, p []byte) {
	s.request.wakeBodyReader()
	s.receive(p, s)
	if s.upload.stallCheck != nil {
		s.keepReading()
	}
}

func (s *http1Session) OnEnd(*reactor.Conn) {
	s.ended = true
	s.request.wakeBodyReader()
	switch {
	case !s.running:
		s.rest()
	case s.request.inHandler && s.request.cancelOnHalfClose:
		s.request.cancel(asError(errHalfClosed))
	default:
		s.OnEnding()
	}
}

// OnEnding precedes OnEnd while reading is paused.
func (s *http1Session) OnEnding() {
	if s.setDeserted(s.running); s.request.std != nil {
		s.request.std.clientFinished()
	}
}

func (*http1Session) OnDrain(*reactor.Conn) {}

func (s *http1Session) OnTimeout(c *reactor.Conn) {
	switch {
	case s.running:
		s.request.expireBody()
	case s.headTimed:
		s.reject(errHeaderTimeout)
		s.rest()
	default:
		s.service.OnTimeout(c)
	}
}

func (s *http1Session) OnDraining(c *reactor.Conn) {
	if s.request.draining(); !s.running && !s.headTimed {
		s.service.awaitRequest(c)
	}
}

// Unparsed is for package cluster, which moves connections to another process.
func (s *http1Session) Unparsed() (input []byte, atRest bool) {
	if s.running {
		return nil, false
	}
	return s.input.Bytes(), true
}

func (s *http1Session) OnClose(_ *reactor.Conn, err error) {
	s.closed = true
	s.request.wakeBodyReader()
	if s.running {
		s.cancelTask(err)
	} else {
		s.release()
	}
}

// Run is the task: it serves every whole request that has arrived.
func (s *http1Session) Run() {
	for s.input.Len() > 0 && s.pace() == nil {
		input := s.input.Bytes()
		n, err := s.parser.Parse(input, &s.service.cfg.Limits)
		if err != nil && !s.beginsHTTP2(input) {
			s.reject(asStatusError(err))
		}
		if n == 0 {
			return
		}
		s.input.Skip(n)
		s.beginExchange(input[:n])
		if !s.endExchange(s.service.serve(&s.request)) || s.move() {
			return
		}
		s.input.Recycle()
	}
}

// move follows a response, and reports whether the connection is leaving for another process.
func (s *http1Session) move() bool {
	worker := seam.Open(s.service.worker)
	if !worker.Moving(s.conn) {
		return false
	}
	s.conn.SetReadTimeout(0) // or what is left of the last wait would go along
	return worker.Move(s.conn, s.input.Bytes())
}

// beginsHTTP2 hands the connection over if input, which is no HTTP/1, is that preface.
func (s *http1Session) beginsHTTP2(input []byte) bool {
	if s.service.openHTTP2 == nil || s.tls() != nil || !bytes.HasPrefix(input, []byte(http2Preface)) {
		return false
	}
	s.parser.Reset()
	return s.handOver(s.service.openHTTP2) == nil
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

// rest sets up the wait for more input, while no task is running.
func (s *http1Session) rest() {
	if s.handedOver {
		s.retire()
		return
	}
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
	if s.peer != nil {
		seam.Open(s.loop).FlushSoon(s.conn) // its reply was made outside its own event, and would wait for the turn's end
		s.conn.SetHandler(s.peer)
	} else {
		s.conn.SetHandler(s.service)
	}
	seam.Open(s.loop).Release(s.conn)
	s.retire()
}

func (s *http1Session) retire() {
	if s.spoiled {
		s.releaseHoldings()
		return
	}
	if s.input.Len() > 0 {
		s.parser.Reset()
	}
	s.detach()
	s.peer, s.headTimed, s.ended, s.closed, s.handedOver = nil, false, false, false, false
	// One outsize request must not make a spare large for good.
	const keptHead = 4 << 10
	if max(len(s.head), cap(s.ownHead), cap(s.scratch)) <= keptHead {
		s.service.spares.put(s)
	}
}
