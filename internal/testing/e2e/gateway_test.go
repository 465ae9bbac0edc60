package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/client"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

// The same clients as in the simulation of one server, here through a gateway to a site.
func TestSimulatedGatewaysKeepTheirGuarantees(t *testing.T) {
	first, end := rig.Seed(t), time.Now().Add(*simulateFor)
	var seeds uint64
	var served, excused int64
	for ; (seeds < quickSeeds/2 || time.Now().Before(end)) && !t.Failed(); seeds++ {
		p := newPlan(first + seeds)
		rig.Simulate(t, first+seeds, p.faults, func(r *rig.Rig) {
			w := p.playGateway(r)
			served, excused = served+w.served.Load(), excused+w.excused.Load()
		})
	}
	t.Logf("%d seeds from %d: %d exchanges were whole, and %d clients were cut off with cause", seeds, first, served, excused)
	if !t.Failed() && (excused == 0 || served < 2*excused) {
		t.Error("the faults are out of proportion, so this shows little")
	}
}

func (p plan) playGateway(r *rig.Rig) *world {
	if _, ample := backpressure.MemoryUse(); p.budget > 0 {
		r.Must(backpressure.SetMemoryBudget(p.budget))
		defer func() { r.Must(backpressure.SetMemoryBudget(ample)) }()
	}
	certificate, logs := certs.New(r, "localhost"), rig.WithLogs(r.T)
	siteCtx, stopSite := context.WithCancel(context.Background())
	defer stopSite()
	patient := server.Config{Workers: 2, Debug: p.cfg.Debug, BodyTimeout: time.Hour, WriteTimeout: time.Hour}
	s, waitForSite := launch(siteCtx, r, patient, certificate)
	s.proxied.Store(true)

	cfg := p.cfg
	cfg.Mode, cfg.Driver, cfg.Logger, cfg.CleartextHTTP2 = cluster.WorkerMode, reactor.Driver(r.Driver), logs.Logger, true
	cfg.MaxConnections, cfg.DrainTimeout = 0, time.Hour
	gateway, routes := server.New(cfg), p.gatewayRoutes(r, s, certificate)
	plain, secure := gateway.HTTP(anyPort, routes), gateway.HTTPS(anyPort, routes, certificate.Server())
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	r.Must(gateway.Start(ctx))

	stopped := func() bool { return ctx.Err() != nil }
	w := &world{
		Rig: r, addresses: map[door]string{plainDoor: plain.Addr().String(), secureDoor: secure.Addr().String()}, tls: certificate.Client(),
		stall: time.Millisecond, freeze: 3 * timeout, patience: 10 * time.Minute,
		lossy: p.faults.Reset > 0 || p.budget > 0, gateway: true, draining: stopped, stopped: stopped,
	}
	doors := []door{plainDoor, secureDoor}
	spoken := []protocol{
		{"http/1.1", (*visit).speakHTTP1, doors}, {"http/1.1", (*visit).speakHTTP1, doors},
		{"h2", (*visit).speakHTTP2, doors[1:]}, {"h2 by frames", (*visit).multiplex, doors},
		{"events", (*visit).followEvents, doors}, {"websocket", (*visit).speakWebSocket, doors},
	}
	var clients sync.WaitGroup
	for range 5 + p.random.IntN(15) {
		seed, delay := p.random.Uint64(), time.Duration(p.random.Int64N(int64(pick(p.random, 50*time.Millisecond, 3*time.Second))))
		clients.Go(func() {
			time.Sleep(delay)
			w.visitWith(seed, spoken...)
		})
	}
	if time.Sleep(p.stopAt); p.stopAt == 0 {
		clients.Wait()
	}
	stop()
	err := gateway.Wait()
	clients.Wait()
	stopSite()
	if err := errors.Join(err, waitForSite()); err != nil {
		r.Errorf("the stop failed: %v", err)
	}
	for name, u := range metrics.Upstreams() {
		if u.Waiting.Now != 0 || u.Connecting.Now != 0 {
			r.Errorf("calls to %s are still counted: %+v", name, u)
		}
	}
	if checkAftermath(r, s); r.Failed() || strings.Contains(logs.Logged(), " stack=") {
		r.Errorf("faults: %+v; stop at %v; budget: %d; %+v", p.faults, p.stopAt, p.budget, p.cfg)
	}
	return w
}

// gatewayRoutes reaches the site in each version of HTTP, beside an upstream that is down. Two routes use the client, and the rest the proxy.
func (p plan) gatewayRoutes(r *rig.Rig, s *site, certificate certs.Cert) server.Handler {
	const down = "127.0.0.1:1" // on the simulated network
	plain, secure := s.addresses()[plainDoor], strings.Replace(s.addresses()[secureDoor], "127.0.0.1", "localhost", 1)
	forward, err := proxy.New(proxy.Config{Upstreams: []string{plain, "h2c://" + plain, down, "https://" + secure}, TLS: certificate.Client()})
	r.Must(err)
	caller, err := client.New(client.Config{TLS: certificate.Client(), MaxConns: pick(p.random, 0, 2)})
	r.Must(err)
	base := pick(p.random, "http://"+plain, "https://"+secure)
	callFor := func(r *server.Request) *client.Request {
		return &client.Request{Method: r.Method(), URL: base + r.Path(), Header: http.Header{"Key": {r.Header("Key")}, "Size": {r.Header("Size")}}}
	}
	mux := server.NewMux()
	mux.Handle("/", forward.Serve)
	mux.Handle("/bytes", func(w *server.Response, r *server.Request) error {
		responses, err := caller.All(r.Task(), callFor(r), callFor(r))
		if err != nil {
			return &server.StatusError{Status: http.StatusBadGateway, Err: err}
		}
		return w.Bytes(responses[1].Status, "", responses[1].Body)
	})
	mux.Handle("/shared", func(w *server.Response, r *server.Request) error {
		request := callFor(r)
		request.Source = r.Source()
		call, err := caller.Open(r.Task(), request)
		if err != nil {
			return &server.StatusError{Status: http.StatusBadGateway, Err: err}
		}
		if response, _ := call.Response(r.Task()); response.Status != http.StatusOK { // Open has awaited it
			call.Stop(r.Task(), nil)
			return server.Error(http.StatusBadGateway, "")
		}
		return backpressure.Pipe(r.Task(), call, w.Sink())
	})
	return mux
}
