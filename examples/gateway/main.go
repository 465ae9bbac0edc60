// Command gateway keeps devices connected over TCP, and pushes to one of them from an
// HTTP route. Each device subscribes to a topic of its own, so the route needs no table
// of connections, and works from any worker. The route checks no credentials: keep it private.
//
//	GATEWAY_TOKEN=secret go run ./examples/gateway
//	(printf '\0\025LOGIN sensor-1 secret'; sleep 60) | nc 127.0.0.1 7000
//	curl -d reboot 127.0.0.1:8080/devices/sensor-1
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/rota/rota/server"
)

// routes answers 202 and not 200, since a device may leave before the frame reaches it.
func routes(online *server.Topics) server.Handler {
	mux := server.NewMux()
	mux.Handle("POST /devices/{id}", func(w *server.Response, r *server.Request) error {
		command, err := io.ReadAll(io.LimitReader(r.Body(), maxCommand+1))
		if err != nil {
			return err
		}
		if len(command) > maxCommand {
			return server.Error(http.StatusRequestEntityTooLarge, fmt.Sprintf("a command has at most %d bytes", maxCommand))
		}
		connections, err := online.Subscribers(r.Task(), r.PathValue("id"))
		if err != nil {
			return err
		}
		if connections == 0 {
			return server.Error(http.StatusNotFound, "that device is not connected")
		}
		if err := online.Publish(r.PathValue("id"), append([]byte("PUSH "), command...)); err != nil {
			return err
		}
		return w.Text(http.StatusAccepted, "queued\n")
	})
	return mux
}

func main() {
	listenDevices := flag.String("devices", "127.0.0.1:7000", "the address for devices")
	listen := flag.String("listen", "127.0.0.1:8080", "the address for pushes")
	flag.Parse()
	token := os.Getenv("GATEWAY_TOKEN")
	if token == "" {
		log.Fatal("set GATEWAY_TOKEN to the token that devices log in with")
	}
	online, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		log.Fatal(err)
	}

	srv := server.New(server.Config{})
	srv.TCP(*listenDevices, devices(online, token))
	srv.HTTP(*listen, routes(online))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := srv.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
