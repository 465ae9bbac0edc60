// Command chat is a chat room with its own page. Each WebSocket resumes one topic, so all
// guests see the same lines in the same order, and one who reconnects gets those that they missed.
//
//	go run ./examples/chat
//
// Then open http://127.0.0.1:8080 in two windows. With Redis, several
// instances serve one room, whose history outlives them:
//
//	go run ./examples/chat -redis redis://127.0.0.1:6379 -listen 127.0.0.1:8080
//	go run ./examples/chat -redis redis://127.0.0.1:6379 -listen 127.0.0.1:8081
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

	"github.com/rota/rota/redis"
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

// routes serves a room, which stays inside this service if broker is nil.
func routes(broker server.Broker) (server.Handler, error) {
	join, err := newRoom(broker)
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
	redisURL := flag.String("redis", "", "the `URL` of a Redis server, to share the room with other instances")
	flag.Parse()
	if err := run(*listen, *redisURL); err != nil {
		log.Fatal(err)
	}
}

func run(listen, redisURL string) error {
	var broker server.Broker
	if redisURL != "" {
		shared, err := redis.New(redis.Config{URL: redisURL})
		if err != nil {
			return err
		}
		defer shared.Close()
		broker = shared.Topics()
	}
	site, err := routes(broker)
	if err != nil {
		return err
	}
	srv := server.New(server.Config{})
	srv.HTTP(listen, site)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	return srv.Run(ctx)
}
