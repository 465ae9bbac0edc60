// Command nethttp is the standard library's peer: net/http behind a ServeMux,
// and an echo server with a goroutine per connection.
package main

import (
	"net/http"

	"github.com/rota/rota/bench/compare/internal/peer"
)

var (
	greeting    = []byte(peer.Greeting)
	contentType = []string{peer.ContentType}
)

func main() {
	go func() { peer.Fail(serveEcho(peer.Listen("echo"))) }()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /plaintext", plaintext)
	mux.HandleFunc("GET /cpu", cpu)
	mux.HandleFunc("GET /bytes", streamBytes)
	server := &http.Server{
		Handler:      mux,
		ReadTimeout:  peer.ReadTimeout,
		WriteTimeout: peer.WriteTimeout,
		IdleTimeout:  peer.IdleTimeout,
	}
	peer.Fail(server.Serve(peer.Listen("http")))
}

func plaintext(w http.ResponseWriter, _ *http.Request) {
	w.Header()["Content-Type"] = contentType // Header.Set would allocate.
	_, _ = w.Write(greeting)                 // The server closes the connection on failure.
}
