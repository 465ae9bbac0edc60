// Command fasthttp is the fasthttp peer, with its optional work turned off and
// a handler that does not allocate.
package main

import (
	"github.com/valyala/fasthttp"

	"github.com/rota/rota/bench/compare/internal/peer"
)

func main() {
	server := &fasthttp.Server{
		Handler:                       route,
		ReadTimeout:                   peer.ReadTimeout,
		WriteTimeout:                  peer.WriteTimeout,
		IdleTimeout:                   peer.IdleTimeout,
		NoDefaultServerHeader:         true,
		DisableHeaderNamesNormalizing: true,
	}
	peer.Fail(server.Serve(peer.Listen("http")))
}

func route(ctx *fasthttp.RequestCtx) {
	switch string(ctx.Path()) {
	case "/plaintext":
		ctx.SetContentType(peer.ContentType)
		ctx.SetBodyString(peer.Greeting)
	default:
		ctx.NotFound()
	}
}
