// Command nethttp is the standard library's peer: net/http behind a ServeMux,
// with coder/websocket, and an echo server with a goroutine per connection.
package main

import (
	"flag"
	"net/http"

	"github.com/rota/rota/bench/compare/internal/overload"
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
	h2c := flag.Bool("h2c", false, "also serve HTTP/2 without TLS")
	flag.Parse()
	go func() { peer.Fail(serveEcho(peer.Listen("echo"))) }()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /plaintext", plaintext)
	mux.HandleFunc("GET /json", greetJSON)
	mux.HandleFunc("POST /size", bodySize)
	mux.HandleFunc("POST /sha256", digest)
	mux.HandleFunc("GET /cpu", cpu)
	mux.HandleFunc("GET /bytes", streamBytes)
	mux.HandleFunc("GET /std/plaintext", stdPlaintext)
	mux.HandleFunc("GET /std/events", stdEvents)
	mux.HandleFunc("GET /ws", acceptWebSocket)
	overload.Register(mux)
	if *upstream != "" {
		mux.Handle("GET "+relay.Path, relay.Handler(*upstream))
		mux.Handle("GET "+relay.FanOutPath, relay.FanOut(*upstream))
	}
	if *certFile != "" {
		go func() { peer.Fail(peer.NewServer(mux, *h2c).ServeTLS(peer.Listen("https"), *certFile, *keyFile)) }()
	}
	peer.Fail(peer.NewServer(mux, *h2c).Serve(peer.Listen("http")))
}

func plaintext(w http.ResponseWriter, _ *http.Request) {
	w.Header()["Content-Type"] = contentType // Header.Set would allocate.
	_, _ = w.Write(greeting)                 // The server closes the connection on failure.
}

func greetJSON(w http.ResponseWriter, _ *http.Request) {
	w.Header()["Content-Type"] = jsonType
	peer.EncodeGreeting(func(body []byte) { _, _ = w.Write(body) })
}
