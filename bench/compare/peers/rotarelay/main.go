// Command rotarelay stands in for "rota demo" in the upstream row, as the demo
// has no route that calls another server. Its /plaintext is the demo's.
package main

import (
	"context"
	"flag"
	"net/http"

	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/bench/compare/internal/relay"
	"github.com/rota/rota/server"
)

func main() {
	upstream := flag.String("upstream", "", "`address` of the HTTP server that "+relay.Path+" calls")
	flag.Parse()

	mux := server.NewMux()
	mux.Handle("GET /plaintext", func(w *server.Response, _ *server.Request) error {
		return w.Text(http.StatusOK, peer.Greeting)
	})
	mux.Mount("GET "+relay.Path, relay.Handler(*upstream))
	srv := server.New(server.Config{Workers: 1})
	listener := srv.HTTP(peer.Address, mux)
	if err := srv.Start(context.Background()); err != nil {
		peer.Fail(err)
	}
	peer.Announce("http", listener.Addr().String())
	peer.Fail(srv.Wait())
}
