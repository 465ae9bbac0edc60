// Command rotaoverload stands in for "rota demo" in the overload rows. It has the zero Config.
package main

import (
	"context"
	"net/http"

	"github.com/rota/rota/bench/compare/internal/overload"
	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func compute(w *server.Response, r *server.Request) error {
	return w.Text(http.StatusOK, overload.Rehash(r.Query().Get("rounds")))
}

func awaitThenCompute(w *server.Response, r *server.Request) error {
	if err := r.Task().Sleep(overload.Wait); err != nil {
		return err
	}
	return compute(w, r)
}

func callDependency(w *server.Response, r *server.Request) error {
	if err := r.Task().Offload(overload.Call); err != nil {
		return err
	}
	return w.Text(http.StatusOK, overload.Rehash("0"))
}

func main() {
	mux := server.NewMux()
	mux.Handle("GET /plaintext", func(w *server.Response, _ *server.Request) error { return w.Text(http.StatusOK, peer.Greeting) })
	mux.Handle("GET "+overload.Computes, compute)
	mux.Handle("GET "+overload.Awaits, awaitThenCompute)
	mux.Mount("GET "+overload.Std, http.HandlerFunc(overload.Compute))
	mux.Handle("GET "+overload.Dependency, callDependency)
	for path, limit := range map[string]int{overload.Guarded: overload.Slots, overload.Adaptive: 0} {
		permits, err := semaphore.New(semaphore.Config{Name: path, Limit: limit})
		if err != nil {
			peer.Fail(err)
		}
		mux.With(server.Guard(permits)).Handle("GET "+path, callDependency)
	}
	srv := server.New(server.Config{})
	listener := srv.HTTP(peer.Address, mux)
	if err := srv.Start(context.Background()); err != nil {
		peer.Fail(err)
	}
	peer.Announce("http", listener.Addr().String())
	peer.Fail(srv.Wait())
}
