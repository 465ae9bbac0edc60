package observe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/observe/internal/dashboard"
	"github.com/rota/rota/server"
)

const defaultAddress = "127.0.0.1:8081"

// Config describes an admin endpoint. A zero field takes its default.
type Config struct {
	// Gatherer has the program's own metrics, which /metrics shows beside Rota's. In process mode they come from
	// every process, with the label "process". The default is [prometheus.DefaultGatherer], with Go's and the process's.
	Gatherer prometheus.Gatherer
	// Checks must pass for /readyz; see [server.Server.Readiness]. In process mode they run in
	// the workers, and must pass in one at least.
	Checks []func(context.Context) error
}

// Admin is a server's admin endpoint. It is safe from any goroutine.
type Admin struct {
	srv        *server.Server
	log        *slog.Logger
	program    prometheus.Gatherer
	checks     []func(context.Context) error
	gatherings *semaphore.Weighted
	reports    *reports
	routes     *http.ServeMux
	listener   *http.Server
	leave      func()

	mu      sync.Mutex
	closed  bool
	serving sync.WaitGroup
}

// New has srv measure its requests, and returns its endpoint. Call it
// once for a server, before the start, and in process mode in every process.
func New(srv *server.Server, cfg Config) *Admin {
	clusterOf(srv).MustNotHaveStarted("observe.New was called")
	clusterOf(srv).NeedInPrimary("observe.New")
	inner := seam.Open(srv)
	inner.MeasureRequests()
	a := &Admin{
		srv: srv, log: inner.Logger(), reports: newReports(srv), routes: http.NewServeMux(), checks: cfg.Checks,
		program: cmp.Or(cfg.Gatherer, prometheus.DefaultGatherer), gatherings: semaphore.NewWeighted(mostGatherings),
	}
	errorLog := slog.NewLogLogger(a.log.Handler(), slog.LevelWarn)
	a.listener = &http.Server{
		Handler: http.HandlerFunc(a.serveListener), ErrorLog: errorLog,
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: longestProfile + time.Minute, IdleTimeout: 2 * time.Minute,
	}

	a.routes.Handle("GET /livez", srv.Liveness())
	a.routes.Handle("GET /readyz", a.readiness())
	a.routes.HandleFunc("GET /debug/pprof", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "pprof/") // ServeMux's own redirect would lose a prefix
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
	for pattern, h := range map[string]http.Handler{
		"GET /":                   dashboard.Handler(), // the primary's, so that the page is of the same release as its data
		"GET /metrics":            promhttp.HandlerFor(prometheus.GathererFunc(a.gather), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: errorLog}),
		"GET /debug/vitals":       http.HandlerFunc(a.serveVitals),
		"GET /debug/pprof/{$}":    http.HandlerFunc(a.listProfiles),
		"GET /debug/pprof/{name}": http.HandlerFunc(a.routeProfile),
	} {
		if srv.Role() == cluster.WorkerProcess {
			h = http.HandlerFunc(forwardToPrimary)
		}
		a.routes.Handle(pattern, h)
	}
	a.leave = a.joinProcesses()
	return a
}

// ServeHTTP serves the dashboard at /, and /metrics, /livez, /readyz, /debug/pprof/ and /debug/vitals. It is for
// a listener of your own, as behind authentication; use [http.StripPrefix] for a prefix. On one of the server's own
// listeners it still covers all workers, but depends on a loop.
func (a *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.routes.ServeHTTP(w, r) }

// Listen binds address and serves there until Close. A bare port is on loopback, and the default is 127.0.0.1:8081.
// For other machines, write a host, or ":port" for every interface. In a worker process it does nothing and returns nil.
func (a *Admin) Listen(address string) (net.Addr, error) {
	address = cmp.Or(strings.TrimSpace(address), defaultAddress)
	if strings.Trim(address, "0123456789") == "" {
		address = "127.0.0.1:" + address
	}
	clusterOf(a.srv).NoteAdminAddress(address)
	at, err := driver.ParseAddress(address)
	if err != nil || a.srv.Role() == cluster.WorkerProcess {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, http.ErrServerClosed
	}
	bound, err := listen.Bind(at)
	if err != nil {
		return nil, err
	}
	ln := listen.Kept(bound, a.log)
	a.serving.Go(func() {
		if err := a.listener.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
			a.log.Error("the admin endpoint has stopped", "error", err)
		}
	})
	return ln.Addr(), nil
}

// Close frees what Listen bound, and ends the reports between processes. Call
// it after the server has stopped, so that the drain can be watched.
func (a *Admin) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.serving.Wait() // a listener that Serve has not yet been given is closed only then
	a.closed = true
	a.leave()
	return a.listener.Close()
}

// serveListener keeps a web page from reading a loopback endpoint through a name of its own that resolves there.
func (a *Admin) serveListener(w http.ResponseWriter, r *http.Request) {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	_, notAnAddress := netip.ParseAddr(host)
	foreign := notAnAddress != nil && host != "" && host != "localhost"
	if foreign && local != nil && local.IP.IsLoopback() && strings.HasPrefix(r.URL.Path, "/debug/") {
		http.Error(w, "on loopback, ask for this by address or as localhost", http.StatusForbidden)
		return
	}
	a.ServeHTTP(w, r)
}

func (a *Admin) serveVitals(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, a.reports.read().snapshot)
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}
