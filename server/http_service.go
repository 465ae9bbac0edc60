package server

import (
	"net"
	"net/http"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/trustedproxy"
	"github.com/rota/rota/reactor"
)

// service is one HTTP listener on one worker: what its requests share, whichever transport carries them.
type service struct {
	cfg      httpConfig
	worker   *cluster.Worker
	handler  requestHandler
	std      stdRunner
	shedder  *shedder
	requests *metrics.RequestMeter // nil without metrics
	shared   func() *sharedLimits
}

// httpConfig is the part of server.Config that bounds requests, with its defaults.
type httpConfig struct {
	http1.Limits
	MaxBodyBytes, MinBodyRate               int
	HeaderTimeout, BodyTimeout, IdleTimeout time.Duration
	Proxies                                 trustedproxy.Proxies
}

// requestHandler is a listener's handler. It must call [request.awaitReplyTurn] before the user's code.
type requestHandler interface{ serveRequest(r *request) error }

// stdRunner serves a request with an http.Handler, and awaits its return.
type stdRunner interface {
	serveStd(r *request, h http.Handler) error
}

// http1Service is one listener on one worker. It is the handler of all its idle HTTP/1 connections,
// which therefore need no state of their own, and lends each a session when a request begins.
type http1Service struct {
	*service
	runners   *stdRunners
	openHTTP2 func(*reactor.Conn) reactor.Handler
	spares    spares[http1Session]
	lastLocal net.Addr
	dateField []byte
	dateUntil time.Duration // on the loop's clock
}

// newHTTP1Service gives openHTTP2, unless that is nil, the connections without TLS that begin with HTTP/2's preface.
func newHTTP1Service(s *service, runners *stdRunners, openHTTP2 func(*reactor.Conn) reactor.Handler) *http1Service {
	return &http1Service{service: s, runners: runners, openHTTP2: openHTTP2}
}

// open returns the handler of a new connection.
func (s *http1Service) open(c *reactor.Conn) reactor.Handler {
	c.SetReadTimeout(s.cfg.HeaderTimeout)
	return s
}

// httpService is one HTTP listener on one worker, with an engine for each version.
type httpService struct {
	shared *service
	http1  *http1Service
}

// rootHandler is any Handler but a Mux, as a listener's own.
type rootHandler struct{ Handler }

func (root rootHandler) serveRequest(r *request) error {
	if err := r.awaitReplyTurn(); err != nil {
		return err
	}
	return root.Serve((*Response)(r.handle()), (*Request)(r.handle()))
}

func (s *Server) newHTTPService(w *cluster.Worker, h Handler) httpService {
	runners := newStdRunners(w)
	shared := &service{
		cfg: s.cfg.http(), worker: w, handler: rootHandler{h}, std: runners, shared: s.shared,
		shedder: newShedder(w.Loop().Loop, s.cfg.MaxLag, s.neverShed),
	}
	if mux, ok := h.(*Mux); ok {
		shared.handler = (*rootMux)(mux)
	}
	if s.measured {
		shared.requests = seam.Open(w.Loop()).Requests()
	}
	var cleartext func(*reactor.Conn) reactor.Handler
	if s.cfg.CleartextHTTP2 && http2Available() {
		cleartext = func(c *reactor.Conn) reactor.Handler { return openHTTP2(shared, c) }
	}
	return httpService{shared, newHTTP1Service(shared, runners, cleartext)}
}

func (s *httpService) open(c *reactor.Conn) reactor.Handler {
	if state := c.TLS(); state != nil && state.NegotiatedProtocol == "h2" {
		return openHTTP2(s.shared, c)
	}
	return s.http1.open(c)
}

func (s *service) serve(r *request) error {
	if string(r.path) == "*" && string(r.method) == http.MethodOptions {
		return nil // OPTIONS * asks only whether a server is there
	}
	if s.shedder.sheds(r) {
		return asError(errOverloaded)
	}
	return s.handler.serveRequest(r)
}

func (s *http1Service) OnData(c *reactor.Conn, p []byte) { s.begin(c, nil, p) }

func (s *http1Service) begin(c *reactor.Conn, peer *acquaintance, p []byte) {
	borrowed := s.spares.get()
	if borrowed == nil {
		borrowed = newHTTP1Session(s)
	}
	borrowed.conn, borrowed.peer = c, peer
	c.SetHandler(borrowed)
	borrowed.receive(p, borrowed)
	if s.runners.batchWaits() {
		s.runners.catchUp()
	}
}

func (*http1Service) OnEnd(c *reactor.Conn)        { c.Close() }
func (*http1Service) OnDrain(*reactor.Conn)        {}
func (*http1Service) OnClose(*reactor.Conn, error) {}
func (*http1Service) OnTimeout(c *reactor.Conn)    { seam.Open(c.Loop()).Dismiss(c) }
func (s *http1Service) OnDraining(c *reactor.Conn) { s.awaitRequest(c) }

func (s *http1Service) awaitRequest(c *reactor.Conn) {
	switch loop := c.Loop(); {
	case s.windsDown(c):
		c.SetReadTimeout(seam.Open(s.worker).Grace(c))
	case s.requests != nil: // the clock was read as the request ended
		seam.Open(loop).SetReadTimeoutFrom(c, seam.Open(loop.Loop).Recently(), s.cfg.IdleTimeout)
	default:
		c.SetReadTimeout(s.cfg.IdleTimeout)
	}
}

// Unparsed is for package cluster, which moves idle connections to another process.
func (*http1Service) Unparsed() (input []byte, atRest bool) { return nil, true }

// windsDown reports whether c is to close once it has been answered.
func (s *http1Service) windsDown(c *reactor.Conn) bool {
	worker := seam.Open(s.worker)
	return worker.Warned(c) && !worker.Moving(c)
}

// date returns the Date field, which it formats once a second.
func (s *http1Service) date() []byte {
	if phases := seam.Open(s.worker.Loop().Loop); phases.Now() >= s.dateUntil {
		now := time.Now()
		s.dateField = http1.AppendField(s.dateField[:0], "Date", now.UTC().Format(http.TimeFormat))
		s.dateUntil = phases.After(time.Second - time.Duration(now.Nanosecond()))
	}
	return s.dateField
}
