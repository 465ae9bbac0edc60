// Command chat is a chat room with its own page. Each WebSocket subscribes to one
// topic, so guests on all workers see the same lines in the same order.
//
//	go run ./examples/chat
//
// Then open http://127.0.0.1:8080 in two windows.
package main

import (
	"context"
	_ "embed"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/rota/rota/server"
)

var (
	//go:embed index.html
	page []byte
	//go:embed chat.js
	script []byte
)

func file(contentType string, content []byte) server.HandlerFunc {
	return func(w *server.Response, _ *server.Request) error {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; style-src 'unsafe-inline'; img-src data:")
		return w.Bytes(http.StatusOK, contentType+"; charset=utf-8", content)
	}
}

func routes(srv *server.Server) (server.Handler, error) {
	nextGuest, err := newCounter(srv)
	if err != nil {
		return nil, err
	}
	join, err := newRoom(nextGuest)
	if err != nil {
		return nil, err
	}
	mux := server.NewMux()
	mux.Handle("GET /{$}", file("text/html", page))
	mux.Handle("GET /chat.js", file("text/javascript", script))
	mux.Handle("GET /ws", join)
	return mux, nil
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	flag.Parse()
	srv := server.New(server.Config{})
	site, err := routes(srv)
	if err != nil {
		log.Fatal(err)
	}
	srv.HTTP(*listen, site)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := srv.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
