// Command rotaconnect stands in for "rota demo" in the h2connect row, as the demo does not link connect-go.
package main

import (
	"context"
	"flag"

	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/bench/compare/internal/unary"
	"github.com/rota/rota/server"
)

func main() {
	h2c := flag.Bool("h2c", false, "also serve HTTP/2")
	flag.Parse()
	mux := server.NewMux()
	mux.Mount(peer.CallPath, unary.Handler())
	srv := server.New(server.Config{Workers: 1, CleartextHTTP2: *h2c})
	listener := srv.HTTP(peer.Address, mux)
	if err := srv.Start(context.Background()); err != nil {
		peer.Fail(err)
	}
	peer.Announce("http", listener.Addr().String())
	peer.Fail(srv.Wait())
}
