package observe_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/observe"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

const anyPort = "127.0.0.1:0"

// site is a service in this process. A test sets it up, and then starts it.
type site struct {
	target
	cfg      server.Config
	adminCfg observe.Config
	mux      *server.Mux
	admin    *observe.Admin
	stop     func()
	// released ends when the test calls release, or ends.
	released context.Context
	release  func()
}

func newSite(r *rig.Rig) *site {
	s := &site{target: target{Rig: r}, mux: server.NewMux(), adminCfg: observe.Config{Gatherer: prometheus.NewRegistry()}}
	s.cfg = server.Config{
		Mode: cluster.WorkerMode, Workers: 2, Driver: reactor.Driver(r.Driver), Logger: slog.New(slog.NewTextHandler(r.Output(), nil)), CleartextHTTP2: true,
		MaxLag: rig.Patience, Supervision: cluster.Supervision{ControlSocket: "off"},
	}
	s.released, s.release = context.WithCancel(r.Context())
	s.mux.Handle("GET /hello/{name}", hello)
	return s
}

func onEachDriver(t *testing.T, test func(*site)) {
	rig.Real(t, func(r *rig.Rig) { test(newSite(r)) })
}

// onOneDriver is for a scenario in which the driver plays no part.
func onOneDriver(t *testing.T, test func(*site)) {
	t.Parallel()
	test(newSite(&rig.Rig{T: t}))
}

func (s *site) start() {
	s.Helper()
	srv := server.New(s.cfg)
	listener := srv.HTTP(anyPort, s.mux)
	s.admin = observe.New(srv, s.adminCfg)
	at, err := s.admin.Listen(anyPort)
	s.Must(err)
	ctx, cancel := context.WithCancel(context.Background())
	s.Must(srv.Start(ctx))
	s.addr, s.adminURL = listener.Addr(), "http://"+at.String()
	s.stop = func() {
		cancel()
		s.Must(srv.Wait())
	}
	s.Cleanup(func() {
		defer s.admin.Close()
		s.stop()
	})
}

func hello(w *server.Response, _ *server.Request) error { return w.Text(http.StatusOK, "hello") }

func (s *site) blockUntilReleased(ctx context.Context) (struct{}, error) {
	time.Sleep(dwell) // however long it was queued
	select {
	case <-s.released.Done():
		return struct{}{}, nil
	case <-ctx.Done():
		return struct{}{}, ctx.Err()
	}
}

func (s *site) awaitRelease(_ *server.Response, r *server.Request) error {
	_, err := scheduler.Offload(r.Task(), s.blockUntilReleased)
	return err
}

var names atomic.Int64

// freshName keeps tests apart, as the meters of semaphores and pools are the process's.
func freshName() string { return fmt.Sprint("test", names.Add(1)) }

// fullSemaphore has its only permit held until the release.
func (s *site) fullSemaphore(cfg semaphore.Config) *semaphore.Semaphore {
	cfg.Name, cfg.Limit, cfg.Timeout = cmp.Or(cfg.Name, freshName()), 1, cmp.Or(cfg.Timeout, rig.Patience)
	sem, err := semaphore.New(cfg)
	s.Must(err)
	permit, err := sem.TryAcquire(1)
	s.Must(err)
	context.AfterFunc(s.released, permit.Release)
	return sem
}

func (s *target) http2Client() *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	s.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: rig.Patience}
}
