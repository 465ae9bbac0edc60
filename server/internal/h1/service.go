// Package h1 serves HTTP/1 connections on the loop. A [Service] handles the idle ones, and lends
// each a session, the transport of its requests, for as long as it has input.
package h1

import (
	"net"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
	"github.com/rota/rota/server/internal/stdhttp"
)

// Service is one listener on one worker. It is the handler of all its idle HTTP/1 connections,
// which therefore need no state of their own, and lends each a session when a request begins.
type Service struct {
	*exchange.Service
	runner    *stdhttp.Runner
	openHTTP2 func(*reactor.Conn) reactor.Handler
	spares    session.Pool[connSession]
	lastLocal net.Addr
	plainHead headCache
}

// NewService gives openHTTP2, unless that is nil, the connections without TLS that begin with HTTP/2's preface.
func NewService(s *exchange.Service, runners *stdhttp.Runner, openHTTP2 func(*reactor.Conn) reactor.Handler) *Service {
	return &Service{Service: s, runner: runners, openHTTP2: openHTTP2}
}

// Open returns the handler of a new connection.
func (s *Service) Open(c *reactor.Conn) reactor.Handler {
	c.SetReadTimeout(s.Cfg.HeaderTimeout)
	return newConn{s}
}

// Reopen carries on a connection that comes from another worker, between two requests.
func (s *Service) Reopen(c *reactor.Conn, a drain.Arrival) {
	c.SetReadTimeout(s.Cfg.IdleTimeout)
	c.SetHandler(s)
	// The timeout comes last, as the handler takes these bytes for the start of a request.
	session.Sockets.Replay(c, a.Unread)
	if a.ReadTimeout > 0 {
		c.SetReadTimeout(a.ReadTimeout)
	}
}

// newConn is the handler of a connection that has sent nothing yet.
type newConn struct{ *Service }

// IdleFor never lets it make way: its client would not retry a first request.
func (newConn) IdleFor(*reactor.Conn) (d time.Duration, idle bool) { return 0, false }

// IdleFor implements [hooks.KeepAlive].
func (s *Service) IdleFor(c *reactor.Conn) (d time.Duration, idle bool) {
	return s.IdleTime(c), true
}

// OnMakeWay implements [hooks.KeepAlive]. HTTP/1 has no message for it.
func (*Service) OnMakeWay(*reactor.Conn) {}

// OnData lends c a session.
func (s *Service) OnData(c *reactor.Conn, p []byte) { s.begin(c, nil, p) }

func (s *Service) begin(c *reactor.Conn, addrs *cachedAddrs, p []byte) {
	borrowed := s.spares.Get()
	if borrowed == nil {
		borrowed = newSession(s)
	}
	borrowed.Conn, borrowed.addrs = c, addrs
	c.SetHandler(borrowed)
	borrowed.Receive(p, borrowed)
	if s.runner.BatchWaits() {
		s.runner.CatchUp()
	}
}

// OnEnd closes an idle connection.
func (*Service) OnEnd(c *reactor.Conn) { c.Close() }

// OnDrain implements [reactor.Handler].
func (*Service) OnDrain(*reactor.Conn) {}

// OnClose implements [reactor.Handler].
func (*Service) OnClose(*reactor.Conn, error) {}

// OnTimeout closes a connection that has been idle for too long.
func (*Service) OnTimeout(c *reactor.Conn) { session.Sockets.Dismiss(c) }

// OnDraining shortens the wait for c's next request.
func (s *Service) OnDraining(c *reactor.Conn) { s.awaitRequest(c) }

func (s *Service) awaitRequest(c *reactor.Conn) {
	switch {
	case s.closesAfterReply(c):
		c.SetReadTimeout(s.Drain.Grace(c))
	case s.Requests != nil: // the clock was read as the request ended
		session.Sockets.SetReadTimeoutFrom(c, s.Core.Recently(), s.Cfg.IdleTimeout)
	default:
		c.SetReadTimeout(s.Cfg.IdleTimeout)
	}
}

// Unparsed is for package cluster, which moves idle connections to another process.
func (*Service) Unparsed() (input []byte, idle bool) { return nil, true }

// closesAfterReply reports whether c is to close once it has been answered.
func (s *Service) closesAfterReply(c *reactor.Conn) bool {
	return s.Drain.DrainNotified(c) && !seam.Open(s.Worker).Moving(c)
}
