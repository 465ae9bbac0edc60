// Command prices is the upstream that the orders service calls.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"

	"github.com/rota/rota/server"
)

var cents = map[string]int64{"tea": 350, "coffee": 420}

func price(w *server.Response, r *server.Request) error {
	amount, ok := cents[r.Query().Get("item")]
	if !ok {
		return server.Error(http.StatusNotFound, "no such item")
	}
	return w.JSON(http.StatusOK, map[string]int64{"cents": amount})
}

func main() {
	addr := flag.String("addr", "localhost:9090", "the address to listen on")
	flag.Parse()

	mux := server.NewMux()
	mux.Handle("GET /price", price)
	srv := server.New(server.Config{})
	srv.HTTP(*addr, mux)
	if err := srv.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
