package h1

import (
	"bytes"
	"errors"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/loopio/hooks"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// http2Preface is how a client begins that knows the server to speak HTTP/2.
const http2Preface = "PRI * HTTP/2.0"

var (
	replyHeaderTimeout = &exchange.ErrorReply{Status: http.StatusRequestTimeout, Message: "the request's header took too long"}
	replyHeaderCut     = &exchange.ErrorReply{Status: http.StatusBadRequest, Message: "the request's header ended early"}
	errResponseCut     = errors.New("the handler failed in mid-response")
)

// connSession serves a connection's requests in order, on one task, for as long
// as it has input. It is then returned to its service.
type connSession struct {
	session.Connection
	service  *Service
	addrs    *cachedAddrs // nil until an http.Handler needs it
	request  exchange.Request
	response exchange.Response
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
	noReuse    bool // other code may still refer to it, so it is not reused
}

var (
	_ hooks.Ending                       = (*connSession)(nil)
	_ hooks.WriteDeadline[*reactor.Conn] = (*connSession)(nil)
	_ hooks.WriteDeadline[*reactor.Conn] = (*cachedAddrs)(nil)
	_ hooks.KeepAlive[*reactor.Conn]     = (*connSession)(nil)
	_ hooks.KeepAlive[*reactor.Conn]     = (*Service)(nil)
	_ drain.Handler[*reactor.Conn]       = (*connSession)(nil)
	_ drain.Handler[*reactor.Conn]       = (*Service)(nil)
	_ drain.Migratable                   = (*connSession)(nil)
	_ drain.Migratable                   = (*Service)(nil)
)

func newSession(service *Service) *connSession {
	s := &connSession{service: service}
	s.Init(service.Worker.Loop(), &s.Connection)
	s.request.Init(service.Service, s, &s.response, s.Task)
	s.request.Owner = s
	return s
}

func (s *connSession) OnData(_ *reactor.Conn, p []byte) {
	s.request.WakeBodyReader()
	s.Receive(p, s)
	if s.upload.stallCheck != nil {
		s.keepReading()
	}
}

func (s *connSession) OnEnd(*reactor.Conn) {
	s.ended = true
	s.request.WakeBodyReader()
	switch {
	case !s.Running:
		s.awaitInput()
	case s.request.InHandler && s.request.CancelOnHalfClose:
		s.request.Cancel(exchange.AsError(exchange.ReplyHalfClosed))
	default:
		s.OnEnding()
	}
}

// OnEnding precedes OnEnd while reading is paused.
func (s *connSession) OnEnding() {
	s.SetClientGone(s.Running)
	s.request.ClientFinished()
}

func (*connSession) OnDrain(*reactor.Conn) {}

func (s *connSession) OnTimeout(c *reactor.Conn) {
	switch {
	case s.Running:
		s.request.ExpireBody()
	case s.headTimed:
		s.reject(replyHeaderTimeout)
		s.awaitInput()
	default:
		s.service.OnTimeout(c)
	}
}

func (s *connSession) OnDraining(c *reactor.Conn) {
	s.request.Draining()
	if !s.Running && !s.headTimed {
		s.service.awaitRequest(c)
	}
}

// Unparsed is for package cluster, which moves connections to another process.
func (s *connSession) Unparsed() (input []byte, idle bool) {
	if s.Running {
		return nil, false
	}
	return s.Input.Bytes(), true
}

// IdleFor implements [hooks.KeepAlive], for a session that holds only the empty line that some clients send after a body.
func (s *connSession) IdleFor(c *reactor.Conn) (d time.Duration, idle bool) {
	if s.Running || s.headTimed {
		return 0, false
	}
	return s.service.IdleFor(c)
}

// OnMakeWay implements [hooks.KeepAlive].
func (*connSession) OnMakeWay(*reactor.Conn) {}

func (s *connSession) OnClose(_ *reactor.Conn, err error) {
	s.closed = true
	s.request.WakeBodyReader()
	if s.Running {
		s.CancelTask(err)
	} else {
		s.release()
	}
}

// Run is the task: it serves every whole request that has arrived.
func (s *connSession) Run() {
	for s.Input.Len() > 0 && s.Pace() == nil {
		input := s.Input.Bytes()
		n, err := s.parser.Parse(input, &s.service.Cfg.Limits)
		if err != nil && !s.beginsHTTP2(input) {
			s.reject(exchange.ReplyFor(err))
		}
		if n == 0 {
			return
		}
		s.Input.Skip(n)
		s.beginExchange(input[:n])
		if !s.endExchange(s.service.Serve(&s.request)) || s.move() {
			return
		}
		s.Input.Recycle()
	}
}

// move follows a response, and reports whether the connection is leaving for another worker.
func (s *connSession) move() bool {
	worker := seam.Open(s.service.Worker)
	if !worker.Served(s.Conn) {
		return false
	}
	s.Conn.SetReadTimeout(0) // or what is left of the last wait would go along
	return worker.Move(s.Conn, s.Input.Bytes())
}

// beginsHTTP2 hands the connection over if input, which is no HTTP/1, is that preface.
func (s *connSession) beginsHTTP2(input []byte) bool {
	if s.service.openHTTP2 == nil || s.TLS() != nil || !bytes.HasPrefix(input, []byte(http2Preface)) {
		return false
	}
	s.parser.Reset()
	return s.HandOver(s.service.openHTTP2) == nil
}

// Ended follows Run, outside the task.
func (s *connSession) Ended(crash error) {
	s.Running = false
	if crash != nil {
		s.noReuse, s.framing.closeAfter = true, true
		s.endExchange(crash)
	}
	s.awaitInput()
}

// awaitInput sets up the wait for more input, while no task is running.
func (s *connSession) awaitInput() {
	if s.handedOver {
		s.recycle()
		return
	}
	// Some clients send an empty line after a body, which does not begin a request.
	partial := s.Input.Len() > 0 && len(bytes.TrimLeft(s.Input.Bytes(), "\r\n")) > 0
	if s.ended && partial && !s.Closing() {
		s.reject(replyHeaderCut)
	} else if s.ended {
		s.Conn.Close()
	}
	switch {
	case s.Input.Len() == 0 || s.Closing():
		s.service.awaitRequest(s.Conn)
		s.release()
		return
	case !partial:
		s.service.awaitRequest(s.Conn)
	case !s.headTimed:
		s.headTimed = true
		s.Conn.SetReadTimeout(s.service.Cfg.HeaderTimeout)
	}
	s.WantInput()
}

func (s *connSession) release() {
	if s.addrs != nil {
		session.Sockets.FlushSoon(s.Conn) // its reply was made outside its own event, and would wait for the turn's end
		s.Conn.SetHandler(s.addrs)
	} else {
		s.Conn.SetHandler(s.service)
	}
	session.Sockets.Release(s.Conn)
	s.recycle()
}

func (s *connSession) recycle() {
	if s.noReuse {
		s.ReleaseMemory()
		return
	}
	if s.Input.Len() > 0 {
		s.parser.Reset()
	}
	s.Detach()
	s.addrs, s.headTimed, s.ended, s.closed, s.handedOver = nil, false, false, false, false
	// One outsize request must not make a spare large for good.
	const keptHead = 4 << 10
	if max(len(s.head), cap(s.ownHead), cap(s.scratch)) <= keptHead {
		s.service.spares.Put(s)
	}
}
