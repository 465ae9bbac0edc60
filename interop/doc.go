// Package interop tests Rota with the libraries that existing services are built on: chi,
// gin, httputil.ReverseProxy, http.FileServer, coder/websocket, connect-go and grpc-go.
// Where it applies, a test runs on HTTP/1.1, on HTTP/1.1 over TLS and on HTTP/2.
//
// It holds only tests, and is a module of its own so that Rota's users do not
// download those libraries. Run it from this directory:
//
//	go test -race ./...
package interop
