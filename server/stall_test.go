package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

type database chan struct{}

//go:noinline
func (db database) query(_ *server.Response, r *server.Request) error {
	if err := r.Task().Sleep(time.Millisecond); err != nil { // other routes are served meanwhile
		return err
	}
	<-db
	return nil
}

func TestStallReportNamesTheRouteAndItsHandler(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		db, mux := make(database), server.NewMux()
		defer close(db)
		mux.Use(server.AssignRequestID)
		mux.Handle("GET /items/{id}", db.query)
		srv := server.New(server.Config{Mode: cluster.WorkerMode, Workers: 1, Driver: reactor.Driver(r.Driver), Logger: r.Logger})
		ln := srv.HTTP(servertest.AnyPort, mux)
		servertest.Start(r, srv)
		request, err := http.NewRequest(http.MethodGet, "http://site/items/7", nil)
		r.Must(err)
		r.Must(request.Write(r.Dial(ln.Addr())))
		r.AwaitLog(`worker=0 cause=blocked route="GET /items/{id}" callback=server_test.database.query phase=timers`)
	})
}
