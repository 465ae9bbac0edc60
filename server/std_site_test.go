package server_test

import (
	"io"
	"net/http"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// stdMount serves h at every path that has no other route.
func (s *httpSite) stdMount(h http.HandlerFunc, middleware ...server.Middleware) {
	s.Helper()
	s.onLoop(func() { s.mux.With(middleware...).Mount("/", h) })
}

// stdGate blocks a handler, whatever becomes of its request, until the test opens it.
type stdGate struct {
	site    *httpSite
	reached chan *http.Request
	opened  chan struct{}
}

func (s *httpSite) stdGate() *stdGate {
	g := &stdGate{s, make(chan *http.Request, 16), make(chan struct{})}
	s.Cleanup(func() { close(g.opened) })
	return g
}

func (g *stdGate) wait(_ http.ResponseWriter, r *http.Request) {
	g.reached <- r
	<-g.opened
}

func (g *stdGate) awaitHandler() *http.Request { return rig.Receive(g.site, g.reached) }

// pass lets one handler go on.
func (g *stdGate) pass() { g.opened <- struct{}{} }

func stdAwaitCancel(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func stdEcho(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

// stdEndless reports why it could write no more.
func stdEndless(ended chan<- error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_, err := io.WriteString(w, httpPayload()[:10_000]) // so that no write ends just where the peer's window does
		for err == nil {
			_, err = io.WriteString(w, httpPayload())
		}
		ended <- err
	}
}
