// Package proxy is a reverse proxy whose requests never leave their loop.
//
//	mux.Handle("/api/", proxy.To("10.0.0.1:8080", "10.0.0.2:8080"))
//
// Bodies stream both ways with backpressure, and trailers, gRPC, event streams and upgrades such as WebSocket pass through.
package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/server"
)

// Config describes a [Proxy]. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// Upstreams are written as "host:port", "unix:PATH", or a URL of the scheme http, https
	// or h2c, which is HTTP/2 without TLS. A URL's path goes in front of each request's.
	Upstreams []string
	// StripPrefix, such as "/api", is taken off the front of each request's path.
	StripPrefix string
	// TLS is for https upstreams, and is copied. By default the system's roots are trusted.
	TLS *tls.Config

	// OnRequest may change what is sent upstream. It runs in the handler's task, and its error is the handler's.
	OnRequest func(out *Request, in *server.Request) error
	// OnResponse may change the status and header of w, which are the upstream's. If it sends a response
	// of its own or returns an error, the upstream's is dropped, with each field that the hook has not set itself.
	OnResponse func(w *server.Response, in *server.Request) error

	// HealthPath, if set, is asked for on each upstream, which gets requests only while it answers 2xx or 3xx.
	HealthPath string
	// HealthInterval is the time between two checks, and bounds each. The default is 2 s.
	HealthInterval time.Duration

	// Timeout bounds each wait for an upstream, except between the messages of an event stream or of gRPC. The default is 60 s.
	Timeout time.Duration
	// ConnectTimeout bounds a name's look-up, the dial and the TLS handshake together. The default is 3 s.
	ConnectTimeout time.Duration
	// IdleTimeout closes a connection to an upstream that has had no request. The default is 60 s.
	IdleTimeout time.Duration
	// MaxConns bounds each worker's connections to one upstream. The default is 16,384.
	MaxConns int
}

// Request is what [Config.OnRequest] may change.
type Request struct {
	Method string
	// Host is sent as that field. If it is empty, the upstream's own name is.
	Host string
	// Path is escaped, and has lost [Config.StripPrefix].
	Path, RawQuery string
	// Header has the forwarding fields, and none of the client's connection.
	Header http.Header
}

// Proxy is a [server.Handler] that passes requests on. It is safe from any goroutine.
type Proxy struct {
	cfg     Config
	pools   *outbound.Pools
	workers *cluster.Local[worker]

	mu        sync.Mutex // for changes of upstreams
	upstreams atomic.Pointer[[]*upstream]
}

// To returns a proxy with the default settings, as a handler. Like a bad pattern, a bad upstream makes it panic.
func To(upstreams ...string) server.HandlerFunc {
	p, err := New(Config{Upstreams: upstreams})
	if err != nil {
		panic(err)
	}
	return p.Serve
}

// New returns a proxy, or what is wrong with cfg.
func New(cfg Config) (*Proxy, error) {
	var problems setting.Problems
	setting.Default(&problems, "HealthInterval", &cfg.HealthInterval, 2*time.Second)
	setting.Default(&problems, "ConnectTimeout", &cfg.ConnectTimeout, 3*time.Second)
	setting.Default(&problems, "MaxConns", &cfg.MaxConns, 16<<10)
	problems.Add(checkPath("StripPrefix", cfg.StripPrefix))
	problems.Add(checkPath("HealthPath", cfg.HealthPath))
	cfg.StripPrefix = strings.TrimRight(cfg.StripPrefix, "/")
	p := &Proxy{cfg: cfg, workers: cluster.NewLocal[worker](nil)}
	p.pools = outbound.NewPools(&problems, outbound.Config{
		TLS: cfg.TLS, MaxConns: cfg.MaxConns, Timeout: cfg.Timeout, ConnectTimeout: cfg.ConnectTimeout, IdleTimeout: cfg.IdleTimeout,
	})
	problems.Add(p.SetUpstreams(cfg.Upstreams...))
	if err := problems.Err(); err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	return p, nil
}

func checkPath(name, path string) error {
	if path != "" && (path[0] != '/' || (&outbound.Request{Method: http.MethodGet, Target: path}).Check() != nil) {
		return fmt.Errorf("%s is %q: it must be a path, such as /api", name, path)
	}
	return nil
}

// SetUpstreams replaces [Config.Upstreams], or reports what is wrong and changes nothing. Requests
// that are under way finish where they are. In process mode, it concerns only the calling process.
func (p *Proxy) SetUpstreams(upstreams ...string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := map[string]*upstream{}
	if old := p.upstreams.Load(); old != nil {
		for _, u := range *old {
			known[u.name] = u
		}
	}
	var all []*upstream
	for _, text := range upstreams {
		for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			u, err := parseUpstream(strings.TrimSpace(name))
			switch {
			case err != nil:
				return err
			case u != nil && known[u.name] != nil:
				all = append(all, known[u.name]) // with what is known of its health
			case u != nil:
				all = append(all, u)
			}
		}
	}
	if len(all) == 0 {
		return errors.New("there are no upstreams")
	}
	p.upstreams.Store(&all)
	return nil
}
