// Package compress compresses responses with zstd or gzip, for loop handlers and mounted ones alike.
//
//	mux.Use(compress.Responses)
//
// Only a program that imports it links the compressors.
package compress

import (
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/exchange"
)

// Responses is a [server.Middleware] that compresses text, JSON, XML and the like, if the request's Accept-Encoding allows.
// It sets Vary, and makes the ETag of a compressed response weak. It leaves alone a response that has a Content-Encoding
// or "Cache-Control: no-transform", a range, and one that is known to be under 256 bytes.
//
// Nothing is held back: what a handler has written leaves when it awaits, as without compression. A large body is
// compressed a piece at a time, between the loop's other work. An open stream keeps no compressor.
//
// The size of a compressed response says something about its content. Keep a page that has both
// a secret and text that another site can choose out of it, with no-transform.
func Responses(next server.HandlerFunc) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		state, err := (*exchange.Handle)(r).InOwnTask()
		if err != nil {
			return err
		}
		if state.CanFilter() {
			state.SetFilter(&filter{Transport: state.Transport, request: state})
		}
		return next(w, r)
	}
}
