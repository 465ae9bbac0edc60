package server

import (
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/h1"
	"github.com/rota/rota/server/internal/h2std"
	"github.com/rota/rota/server/internal/stdhttp"
)

// httpService is one HTTP listener on one worker, with an engine for each version.
type httpService struct {
	shared *exchange.Service
	http1  *h1.Service
}

// rootHandler is any Handler but a Mux, as a listener's own.
type rootHandler struct{ Handler }

func (root rootHandler) ServeRequest(r *exchange.Request) error {
	if err := r.AwaitReplyPermit(); err != nil {
		return err
	}
	return root.Serve((*Response)(r.Handle()), (*Request)(r.Handle()))
}

func (s *Server) newHTTPService(w *cluster.Worker, h Handler) httpService {
	sockets, loop := seam.Open(w.Loop()), tasks.Core(w.Loop().Loop)
	runner := stdhttp.NewRunner(w, sockets.FlushBatch)
	shared := &exchange.Service{
		Cfg: s.cfg.http(sockets.Config()), Worker: w, Core: loop, Drain: seam.Open(w),
		Handler: rootHandler{h}, Std: runner, Shared: s.shared,
		Shedder: exchange.NewShedder(loop, s.cfg.MaxLag, s.neverShed),
	}
	if mux, ok := h.(*Mux); ok {
		shared.Handler = (*rootMux)(mux)
	}
	if s.measured {
		shared.Requests = sockets.Requests()
	}
	var cleartext func(*reactor.Conn) reactor.Handler
	if s.cfg.CleartextHTTP2 && h2std.Available() {
		cleartext = func(c *reactor.Conn) reactor.Handler { return h2std.Open(shared, c) }
	}
	return httpService{shared, h1.NewService(shared, runner, cleartext)}
}

func (s *httpService) open(c *reactor.Conn) reactor.Handler {
	if state := c.TLS(); state != nil && state.NegotiatedProtocol == "h2" {
		return h2std.Open(s.shared, c)
	}
	return s.http1.Open(c)
}
