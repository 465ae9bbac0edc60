// Command rotarelay stands in for "rota demo" in the upstream and fanout rows, as the
// demo has no handler that calls another server. Its /plaintext is the demo's.
package main

import (
	"context"
	"flag"
	"net/http"

	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/bench/compare/internal/relay"
	"github.com/rota/rota/client"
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
	call := &client.Request{URL: relay.URL(*upstream)}
	mux.Handle("GET "+relay.FanOutPath, func(w *server.Response, r *server.Request) error {
		replies, err := client.Default.All(r.Task(), call, call, call)
		if err != nil {
			return err
		}
		return w.Bytes(replies[0].Status, replies[0].Header.Get("Content-Type"), replies[0].Body)
	})
	srv := server.New(server.Config{Workers: 1})
	listener := srv.HTTP(peer.Address, mux)
	if err := srv.Start(context.Background()); err != nil {
		peer.Fail(err)
	}
	peer.Announce("http", listener.Addr().String())
	peer.Fail(srv.Wait())
}
