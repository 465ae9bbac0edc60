// Command nethttp is the standard library's peer: net/http behind a ServeMux,
// with coder/websocket, and an echo server with a goroutine per connection.
package main

import (
	"flag"
	"net/http"

	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/bench/compare/internal/relay"
)

var (
	greeting    = []byte(peer.Greeting)
	contentType = []string{peer.ContentType}
	jsonType    = []string{peer.JSONType}
)

func main() {
	certFile := flag.String("cert", "", "PEM `file` of a certificate with which to serve HTTPS too")
	keyFile := flag.String("key", "", "PEM `file` of its key")
	upstream := flag.String("upstream", "", "`address` of the HTTP server that "+relay.Path+" calls")
	flag.Parse()
	go func() { peer.Fail(serveEcho(peer.Listen("echo"))) }()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /plaintext", plaintext)
	mux.HandleFunc("GET /json", greetJSON)
	mux.HandleFunc("POST /size", bodySize)
	mux.HandleFunc("GET /cpu", cpu)
	mux.HandleFunc("GET /bytes", streamBytes)
	mux.HandleFunc("GET /std/plaintext", stdPlaintext)
	mux.HandleFunc("GET /std/events", stdEvents)
	mux.HandleFunc("GET /ws", acceptWebSocket)
	if *upstream != "" {
		mux.Handle("GET "+relay.Path, relay.Handler(*upstream))
	}
	if *certFile != "" {
		go func() { peer.Fail(newServer(mux).ServeTLS(peer.Listen("https"), *certFile, *keyFile)) }()
	}
	peer.Fail(newServer(mux).Serve(peer.Listen("http")))
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:      handler,
		ReadTimeout:  peer.ReadTimeout,
		WriteTimeout: peer.WriteTimeout,
		IdleTimeout:  peer.IdleTimeout,
	}
}

func plaintext(w http.ResponseWriter, _ *http.Request) {
	w.Header()["Content-Type"] = contentType // Header.Set would allocate.
	_, _ = w.Write(greeting)                 // The server closes the connection on failure.
}

func greetJSON(w http.ResponseWriter, _ *http.Request) {
	w.Header()["Content-Type"] = jsonType
	peer.EncodeGreeting(func(body []byte) { _, _ = w.Write(body) })
}
