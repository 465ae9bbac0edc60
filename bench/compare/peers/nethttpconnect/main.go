// Command nethttpconnect stands in for the net/http peer in the h2connect row, which spares the other rows protobuf's heap.
package main

import (
	"flag"
	"net/http"

	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/bench/compare/internal/unary"
)

func main() {
	h2c := flag.Bool("h2c", false, "also serve HTTP/2")
	flag.Parse()
	mux := http.NewServeMux()
	mux.Handle(peer.CallPath, unary.Handler())
	peer.Fail(peer.NewServer(mux, *h2c).Serve(peer.Listen("http")))
}
