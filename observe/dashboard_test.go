package observe_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/observe"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

func TestDashboardLoadsAndShowsStacksWhileEveryLoopIsBlocked(t *testing.T) {
	const (
		workers = 2
		path    = "/<img/src=x/onerror=alert(1)>"
		route   = "GET " + path
	)
	b, r := browser.Start(t), &rig.Rig{T: t}
	blocked, release := make(chan struct{}, workers), make(chan struct{})
	mux := server.NewMux()
	mux.Handle(route, func(w *server.Response, _ *server.Request) error {
		blocked <- struct{}{}
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return w.Text(http.StatusOK, "ok")
	})
	srv := server.New(server.Config{Mode: cluster.WorkerMode, Workers: workers, Logger: slog.New(slog.DiscardHandler)})
	ln := srv.HTTP(servertest.AnyPort, mux)
	admin := observe.New(srv, observe.Config{})
	at, err := admin.Listen(servertest.AnyPort)
	r.Must(err)
	t.Cleanup(func() { admin.Close() })
	servertest.Start(t, srv)

	for range workers {
		_, err := fmt.Fprintf(r.Dial(ln.Addr()), "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", path)
		r.Must(err)
		rig.Receive(t, blocked)
	}
	home := "http://" + at.String() + "/"
	page := b.Open(t, home)
	// On a busy machine there may have been other stalls, for want of a processor.
	const ongoing = "#stalls details:has(.badge)"
	page.AwaitText(ongoing+" .name:first-child", route+"|"+route)
	page.Await(`document.querySelector("#workers").innerText.match(/held/g)?.join() ?? ""`, "held,held")
	page.AwaitText("#verdict-loops.bad .name", route)
	page.Click(ongoing + " summary")
	page.Await(fmt.Sprintf(`String(document.querySelector("[open] pre")?.innerText.includes(%q))`, t.Name()), "true")

	close(release)
	page.AwaitText(ongoing, "")
	page.AwaitText("details[open] .name:first-child", route)
	page.Await(`String(document.querySelectorAll("main img").length)`, "0")
	page.CheckClean(home)
}
