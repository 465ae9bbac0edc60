// Command proxy forwards TCP connections. A slow side slows the other, and a
// half-close is passed on.
//
//	go run ./examples/proxy -listen 127.0.0.1:7000 -upstream 127.0.0.1:8080
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/server"
)

func proxy(upstream string) server.TCPService {
	return server.TCPHandler[struct{}]{
		Open: func(client *server.Conn[struct{}]) error {
			far, err := client.Worker().Loop().DialStream(client.Task(), upstream)
			if err != nil {
				return err
			}
			return backpressure.Splice(client.Task(), client.Stream(), far)
		},
	}
}

func main() {
	listen := flag.String("listen", "127.0.0.1:7000", "the address to serve")
	upstream := flag.String("upstream", "127.0.0.1:8080", "the address to connect to")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	srv := server.New(server.Config{})
	srv.TCP(*listen, proxy(*upstream))
	if err := srv.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
