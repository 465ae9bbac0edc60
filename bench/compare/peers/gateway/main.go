//go:build linux

// Command gateway does what examples/gateway does, on other libraries. It has the
// example's flags, frames and route, but sends no heartbeats.
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/rota/rota/bench/compare/internal/peer"
)

const maxCommand = 4 << 10

func main() {
	devices := flag.String("devices", "", "the `address` for devices")
	listen := flag.String("listen", "", "the `address` for pushes")
	library := flag.String("on", "net/http", "net/http or fasthttp, with a goroutine for each device; or gnet, with fasthttp for pushes")
	flag.Parse()
	online := &registry{senders: map[string]sender{}}
	serveDevices, servePushes := devicesOnGoroutines, pushesOnFastHTTP
	switch *library {
	case "net/http":
		servePushes = pushesOnNetHTTP
	case "fasthttp":
	case "gnet":
		serveDevices = devicesOnGnet
	default:
		peer.Fail(fmt.Errorf("-on: %q is unknown", *library))
	}
	go func() { peer.Fail(serveDevices(*devices, online)) }()
	peer.Fail(servePushes(*listen, online))
}

func pushesOnNetHTTP(address string, online *registry) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /devices/{id}", func(w http.ResponseWriter, r *http.Request) {
		command, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxCommand))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		status, text := online.push(r.PathValue("id"), command)
		w.Header().Set("Content-Type", peer.ContentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text) // The server closes the connection on failure.
	})
	server := &http.Server{Addr: address, Handler: mux, ReadTimeout: peer.ReadTimeout, WriteTimeout: peer.WriteTimeout, IdleTimeout: peer.IdleTimeout}
	return server.ListenAndServe()
}

func pushesOnFastHTTP(address string, online *registry) error {
	server := &fasthttp.Server{
		ReadTimeout: peer.ReadTimeout, WriteTimeout: peer.WriteTimeout, IdleTimeout: peer.IdleTimeout,
		MaxRequestBodySize: maxCommand, NoDefaultServerHeader: true,
		Handler: func(ctx *fasthttp.RequestCtx) {
			id, ok := strings.CutPrefix(string(ctx.Path()), "/devices/")
			if !ok || !ctx.IsPost() {
				ctx.NotFound()
				return
			}
			status, text := online.push(id, ctx.PostBody())
			ctx.SetStatusCode(status)
			ctx.SetBodyString(text)
		},
	}
	return server.ListenAndServe(address)
}
