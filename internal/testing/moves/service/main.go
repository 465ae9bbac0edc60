// Command service is what the tests of package moves deploy. Its argument is its folder.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/testing/moves"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// release is "1" or "2", which the linker sets.
var release string

var (
	settings moves.Settings
	topics   *server.Topics
)

func path(name string) string { return filepath.Join(os.Args[1], name) }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal("level=ERROR ", err)
	}
	return value
}

func main() {
	must(0, json.Unmarshal(must(os.ReadFile(path(moves.SettingsFile))), &settings))
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	srv := server.New(server.Config{
		Mode: cluster.ProcessMode, Driver: reactor.Driver(settings.Driver), Workers: cmp.Or(settings.Workers, 1), Logger: logger,
		MaxConnections: settings.MaxConnections, DrainTimeout: settings.DrainTimeout, MaxLag: time.Hour, StallThreshold: reactor.NoStallReports,
		TrustedProxies: []string{"unix"},
		Supervision:    cluster.Supervision{ControlSocket: path(moves.ControlFile), HangTimeout: time.Minute, MaxMemory: settings.MaxMemory},
		OnStart: func(task *scheduler.Task, _ *cluster.Worker) error {
			if !settings.LateTopics {
				return nil
			}
			// The reply shows that all that the primary sent earlier has arrived.
			_, err := must(server.NewTopics(server.TopicsConfig{Name: "other"})).Subscribers(task, "any")
			makeTopics()
			return err
		},
	})
	if !settings.LateTopics {
		makeTopics()
	}
	mux, certificate := routes(srv), must(server.TLSFromFiles(logger, server.KeyPair{CertFile: path(moves.CertFile), KeyFile: path(moves.KeyFile)}))
	const anyPort = "127.0.0.1:0"
	listeners := map[string]*cluster.Listener{
		"tcp": srv.TCP(anyPort, frames()), "tls": srv.TLS(anyPort, frames(), certificate), "proxied": srv.TCP(anyPort, frames()),
		"http": srv.HTTP(anyPort, mux), "https": srv.HTTPS(anyPort, mux, certificate), "staying": srv.TLS(anyPort, frames(), certificate),
		"unix": srv.HTTP("unix:"+path("http.sock"), mux),
	}
	listeners["tls"].MoveTLS()
	listeners["https"].MoveTLS()
	listeners["proxied"].SetProxyProtocol("127.0.0.1")
	role = map[string]string{"1": "old", "2": "new"}[release]
	if srv.Role() == cluster.Primary {
		role = "primary"
	}
	process.Self.OnSecretStep = reach
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	must(0, srv.Start(ctx))
	if srv.Role() == cluster.Primary {
		addresses := map[string]string{}
		for name, ln := range listeners {
			addresses[name] = ln.Addr().String()
		}
		fmt.Fprintf(os.Stderr, "serving %s\n", must(json.Marshal(addresses)))
	}
	if err := srv.Wait(); err != nil {
		logger.Error("stopped", "error", err)
	}
}

func makeTopics() {
	cfg := server.TopicsConfig{Name: settings.TopicsName, MaxQueued: settings.MaxQueued, MaxBacklog: 8 << 20}
	if settings.History {
		cfg.History.Messages = 1 << 20
	}
	topics = must(server.NewTopics(cfg))
}

var role string

// reach holds the loop at the chosen step until the file "resume" exists, unless another process has been there.
func reach(step string) {
	if role+" "+step != settings.PauseAt || os.Mkdir(path("paused"), 0o700) != nil {
		return
	}
	fmt.Fprintf(os.Stderr, "pausing %d\n", os.Getpid())
	for _, err := os.Stat(path("resume")); err != nil; _, err = os.Stat(path("resume")) {
		time.Sleep(time.Millisecond)
	}
}

func routes(srv *server.Server) *server.Mux {
	samples := must(server.NewChannel(srv, cluster.ChannelConfig[bool, moves.Sample]{Name: "sample", OnPrimary: sample}))
	mux := server.NewMux()
	mux.Handle("GET /ws", must(webSocket()))
	mux.Handle("POST /echo", func(w *server.Response, r *server.Request) error {
		body, err := r.BorrowBody()
		if err != nil {
			return err
		}
		return w.Text(http.StatusOK, fmt.Sprintf("0 %s %d %s", release, os.Getpid(), body))
	})
	mux.Handle("GET /samples", func(w *server.Response, r *server.Request) error {
		ofPrimary, primaryErr := samples.Request(r.Task(), cluster.ToPrimary, true)
		own, ownErr := sample(r.Task(), true)
		if err := errors.Join(primaryErr, ownErr); err != nil {
			return err
		}
		return w.JSON(http.StatusOK, []moves.Sample{ofPrimary, own})
	})
	return mux
}

func sample(*scheduler.Task, bool) (moves.Sample, error) {
	heap := rig.LiveHeap()
	descriptors, err := os.ReadDir("/proc/self/fd")
	return moves.Sample{Heap: heap, Descriptors: len(descriptors)}, err
}
