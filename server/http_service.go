package server

import (
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/admission"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/h1"
	"github.com/rota/rota/server/internal/h2"
	"github.com/rota/rota/server/internal/stdhttp"
)

// httpService is one HTTP listener on one worker, with an engine for each version.
type httpService struct {
	http1 *h1.Service
	http2 *h2.Service
}

// rootHandler is any Handler but a Mux, as a listener's own.
type rootHandler struct{ Handler }

func (rootHandler) Route(*exchange.Request) *string { return nil }

func (root rootHandler) ServeRequest(r *exchange.Request) error {
	return root.Serve((*Response)(r.Handle()), (*Request)(r.Handle()))
}

func (s *Server) newHTTPService(w *cluster.Worker, h Handler) httpService {
	sockets, loop := seam.Open(w.Loop()), tasks.Core(w.Loop().Loop)
	runner := stdhttp.NewRunner(w, sockets.FlushBatch)
	shared := &exchange.Service{
		Cfg: s.cfg.http(sockets.Config()), Worker: w, Core: loop, Drain: seam.Open(w),
		Handler: rootHandler{h}, Std: runner, Shared: s.shared,
	}
	if mux, ok := h.(*Mux); ok {
		shared.Handler = (*rootMux)(mux)
	}
	if s.measured {
		shared.Requests = sockets.Requests()
	}
	door := s.doors.Get(w)
	if *door == nil {
		*door = admission.New(loop, w.ID(), s.cfg.MaxLag, s.marks, shared.Requests)
	}
	shared.Admission = *door
	http2 := h2.NewService(shared, runner, s.cfg.HTTP2.engine())
	var cleartext func(*reactor.Conn) reactor.Handler
	if s.cfg.CleartextHTTP2 && http2Enabled() {
		cleartext = http2.Open
	}
	return httpService{h1.NewService(shared, runner, cleartext), http2}
}

func (s *httpService) open(c *reactor.Conn) reactor.Handler {
	if state := c.TLS(); state != nil && state.NegotiatedProtocol == "h2" {
		return s.http2.Open(c)
	}
	return s.http1.Open(c)
}
