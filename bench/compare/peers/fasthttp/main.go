// Command fasthttp is the fasthttp peer, with its optional work turned off and
// handlers that reuse its buffers.
package main

import (
	"flag"
	"io"

	"github.com/valyala/fasthttp"

	"github.com/rota/rota/bench/compare/internal/peer"
)

func main() {
	certFile := flag.String("cert", "", "PEM `file` of a certificate with which to serve HTTPS instead")
	keyFile := flag.String("key", "", "PEM `file` of its key")
	flag.Parse()
	server := &fasthttp.Server{
		Handler:                       route,
		ReadTimeout:                   peer.ReadTimeout,
		WriteTimeout:                  peer.WriteTimeout,
		IdleTimeout:                   peer.IdleTimeout,
		NoDefaultServerHeader:         true,
		DisableHeaderNamesNormalizing: true,
	}
	if *certFile != "" {
		peer.Fail(server.ServeTLS(peer.Listen("https"), *certFile, *keyFile))
	}
	peer.Fail(server.Serve(peer.Listen("http")))
}

func route(ctx *fasthttp.RequestCtx) {
	switch string(ctx.Path()) {
	case "/plaintext", "/std/plaintext":
		ctx.SetContentType(peer.ContentType)
		ctx.SetBodyString(peer.Greeting)
	case "/json":
		ctx.SetContentType(peer.JSONType)
		peer.EncodeGreeting(ctx.SetBody)
	case "/size":
		var digits [20]byte
		ctx.SetContentType(peer.ContentType)
		ctx.SetBody(fasthttp.AppendUint(digits[:0], len(ctx.PostBody())))
	case "/bytes":
		sendBytes(ctx)
	default:
		ctx.NotFound()
	}
}

func sendBytes(ctx *fasthttp.RequestCtx) {
	n, err := ctx.QueryArgs().GetUint("n")
	if err != nil {
		ctx.Error(err.Error(), fasthttp.StatusBadRequest)
		return
	}
	ctx.SetContentType(peer.BytesType)
	if n <= len(peer.Filler) {
		ctx.Response.SetBodyRaw(peer.Filler[:n]) // Not copied.
		return
	}
	ctx.SetBodyStream(&filler{left: n}, n)
}

// filler is a stream of peer.Filler, repeated.
type filler struct{ offset, left int }

func (f *filler) next(most int) []byte {
	piece := peer.Filler[f.offset:]
	piece = piece[:min(len(piece), f.left, most)]
	f.offset, f.left = (f.offset+len(piece))%len(peer.Filler), f.left-len(piece)
	return piece
}

func (f *filler) Read(p []byte) (int, error) {
	if f.left == 0 {
		return 0, io.EOF
	}
	return copy(p, f.next(len(p))), nil
}

// WriteTo spares the copy through fasthttp's 4 KiB buffer.
func (f *filler) WriteTo(w io.Writer) (total int64, err error) {
	for f.left > 0 && err == nil {
		var n int
		n, err = w.Write(f.next(f.left))
		total += int64(n)
	}
	return total, err
}
