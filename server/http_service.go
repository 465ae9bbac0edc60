package server

import (
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
)

// httpService is one listener on one worker. It is the handler of all its idle
// connections, which therefore need no state of their own, and lends each a
// session when a request begins.
type httpService struct {
	cfg      *Config
	limits   http1.Limits
	worker   *cluster.Worker
	handler  Handler
	shedder  *shedder
	requests *metrics.RequestMeter // nil without metrics
	spares   spares[http1Session]

	shared    func() *sharedLimits
	runners   *stdRunners
	stdServer *http.Server // only for a request's context
	lastLocal net.Addr

	dateField []byte
	dateUntil time.Duration // on the loop's clock
}

func (s *Server) newHTTPService(w *cluster.Worker, h Handler) httpService {
	cfg := &s.cfg
	limits := http1.Limits{RequestLine: cfg.MaxRequestLine, HeaderBytes: cfg.MaxHeaderBytes, HeaderCount: cfg.MaxHeaderCount}
	var requests *metrics.RequestMeter
	if s.measured {
		requests = seam.Open(w.Loop()).Requests()
	}
	return httpService{
		cfg: cfg, limits: limits, worker: w, handler: h, shedder: newShedder(w.Loop().Loop, cfg.MaxLag, s.neverShed),
		requests: requests, shared: s.shared, runners: newStdRunners(w), stdServer: &http.Server{ErrorLog: slog.NewLogLogger(w.Loop().Logger().Handler(), slog.LevelError)},
	}
}

func (s *httpService) open(c *reactor.Conn) reactor.Handler {
	if state := c.TLS(); state != nil && state.NegotiatedProtocol == "h2" {
		return s.openHTTP2(c)
	}
	c.SetReadTimeout(s.cfg.HeaderTimeout)
	return s
}

func (s *httpService) serve(r *request) error {
	if string(r.path) == "*" && string(r.method) == http.MethodOptions {
		return nil // OPTIONS * asks only whether a server is there
	}
	if s.shedder.sheds(r) {
		return errOverloaded
	}
	if mux, ok := s.handler.(*Mux); ok {
		return mux.serveFirst(r)
	}
	if err := r.awaitReplyTurn(); err != nil {
		return err
	}
	return s.handler.Serve((*Response)(r.current.Load()), r.current.Load())
}

func (s *httpService) OnData(c *reactor.Conn, p []byte) { s.begin(c, nil, p) }

func (s *httpService) begin(c *reactor.Conn, peer *acquaintance, p []byte) {
	session := s.spares.get()
	if session == nil {
		session = newHTTP1Session(s)
	}
	session.conn, session.peer = c, peer
	c.SetHandler(session)
	if session.receive(p, session); s.runners.waiting >= stdBatch {
		s.runners.catchUp()
	}
}

func (*httpService) OnEnd(c *reactor.Conn)        { c.Close() }
func (*httpService) OnDrain(*reactor.Conn)        {}
func (*httpService) OnClose(*reactor.Conn, error) {}
func (*httpService) OnTimeout(c *reactor.Conn)    { seam.Open(c.Loop()).Dismiss(c) }
func (s *httpService) OnDraining(c *reactor.Conn) { s.awaitRequest(c) }

func (s *httpService) awaitRequest(c *reactor.Conn) {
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
func (*httpService) Unparsed() (input []byte, atRest bool) { return nil, true }

// windsDown reports whether c is to close once it has been answered.
func (s *httpService) windsDown(c *reactor.Conn) bool {
	worker := seam.Open(s.worker)
	return worker.Warned(c) && !worker.Moving(c)
}

// date returns the Date field, which it formats once a second.
func (s *httpService) date() []byte {
	if phases := seam.Open(s.worker.Loop().Loop); phases.Now() >= s.dateUntil {
		now := time.Now()
		s.dateField = http1.AppendField(s.dateField[:0], "Date", now.UTC().Format(http.TimeFormat))
		s.dateUntil = phases.After(time.Second - time.Duration(now.Nanosecond()))
	}
	return s.dateField
}
