package server

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/trustedproxy"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

// Config describes a server. The zero Config is safe in production. In process mode,
// each process has these limits to itself.
//
// A zero field takes the value of its environment variable, or else its default. The variable is
// named after the field: ROTA_WORKERS=3, ROTA_IDLE_TIMEOUT=30s, ROTA_HTTP2_MAX_STREAMS=100.
// Logger, the hooks and the lists of routes have none. docs/settings.md lists them all.
type Config struct {
	// Mode says whether workers are loops or processes. The default is what ROTA_MODE says, or else loops.
	Mode cluster.Mode
	// Workers is their number. The default is GOMAXPROCS.
	Workers int
	// Policy says which worker gets a new connection. The default is round-robin.
	Policy cluster.Policy
	// Supervision is how the workers are looked after.
	Supervision cluster.Supervision
	// Driver is by default the best that the system has.
	Driver reactor.Driver
	// Logger receives errors and panics, through a bounded queue that a stop flushes. The default is [slog.Default].
	Logger *slog.Logger
	// Debug overwrites borrowed bytes, such as a frame, when their time is up, so that code which keeps
	// them fails at once. It is for development and tests. ROTA_DEBUG=on sets it too.
	Debug bool
	// OnStart runs as a task on each worker before anything is accepted. An error fails the start.
	// Work that is to outlive it belongs in [cluster.Worker.Go].
	OnStart func(*scheduler.Task, *cluster.Worker) error
	// OnStop runs as a task on each worker after its last handler has returned.
	OnStop func(*scheduler.Task, *cluster.Worker) error

	// MaxConnections bounds all listeners together. For a further client the longest-idle keep-alive
	// connection is closed, or else it waits. The default is the descriptor limit, less a reserve.
	MaxConnections int
	// Watermarks bounds each connection's output.
	Watermarks backpressure.Watermarks
	// WriteTimeout aborts a connection whose peer takes no output for this long, unless
	// an [net/http.Handler] has set a later write deadline. The default is 60 s.
	WriteTimeout time.Duration
	// LingerTimeout is how long a closing connection, with everything sent, waits for the peer's FIN. The default is 5 s.
	LingerTimeout time.Duration
	// DialTimeout bounds a dial from a worker's loop, name look-up included. The default is 30 s.
	DialTimeout time.Duration
	// HandshakeTimeout bounds a TLS handshake, and the wait for a PROXY header. The default is 10 s.
	HandshakeTimeout time.Duration
	// MaxHandshakes bounds the TLS handshakes under way on each worker; see
	// [reactor.Config]. The default is 1,024.
	MaxHandshakes int
	// DrainDelay is how long a stop goes on serving while [Server.Readiness] fails. By default it does not.
	DrainDelay time.Duration
	// DrainTimeout is how long a stop or a reload waits for connections. The default is 30 s.
	DrainTimeout time.Duration
	// DrainSpread is the time over which a reload ends the connections that cannot move; see [cluster.Config].
	DrainSpread time.Duration
	// SliceBudget is the time that a worker's sliced jobs share in each turn. The default is 0.5 ms.
	SliceBudget time.Duration
	// MaxPosted bounds the functions and writes that other goroutines have posted to
	// one worker, and that it has not yet run. The default is 65,536.
	MaxPosted int

	// MaxLag is about how long a request may queue during an overload: for a loop, a slice, a pool
	// or a processor. Once more has arrived than can be served for ten times as long, the routes that
	// cause it get 503 for the excess. A burst or a stall does not count. The default is 100 ms.
	MaxLag time.Duration
	// StallThreshold is how long one handler or callback may hold a loop before it is
	// logged with its stack, or [reactor.NoStallReports]. The default is 100 ms.
	StallThreshold time.Duration
	// NeverShed lists the routes that MaxLag spares, as patterns such as "GET /healthz".
	NeverShed []string
	// ShedFirst lists the routes that give way to all others during an overload, and
	// ShedLast those to which all others give way. Of the two, the most specific pattern counts.
	ShedFirst, ShedLast []string

	// MaxGoroutines bounds the [http.Handler]s that run at once. Up to 1,024 more requests
	// wait for up to 10 s, and others get 503. The default has room for a request on every
	// connection and HTTP/2 stream, so that long ones cannot lock short ones out.
	// As many calls of [scheduler.Offload] run at once besides, unless ROTA_POOL_SIZE is set.
	MaxGoroutines int
	// CleartextHTTP2 lets a client that knows of it speak HTTP/2 without TLS.
	CleartextHTTP2 bool
	// HTTP2 bounds each HTTP/2 connection.
	HTTP2 HTTP2Config
	// TrustedProxies lists the peers whose X-Forwarded-For gives a request its remote address,
	// written as for [cluster.Listener.SetProxyProtocol]. By default there are none.
	TrustedProxies []string

	// MaxRequestLine bounds an HTTP request line (414). The default is 16 KiB.
	MaxRequestLine int
	// MaxHeaderBytes bounds a request's header fields together (431). The default is 64 KiB.
	MaxHeaderBytes int
	// MaxHeaderCount bounds their number (431). The default is 128.
	MaxHeaderCount int
	// MaxBodyBytes bounds a body that is read whole (413). The default is 8 MiB.
	// A streamed body has no limit.
	MaxBodyBytes int
	// HeaderTimeout bounds the wait for a new connection's first byte, and the time from
	// a request's first byte to the end of its header (408). The default is 10 s.
	HeaderTimeout time.Duration
	// BodyTimeout is how far a body may fall behind MinBodyRate, and so also the
	// longest silence in it (408). Only time that the handler spends waiting
	// for the body counts. The default is 60 s.
	BodyTimeout time.Duration
	// MinBodyRate is in bytes a second. The default is 256.
	MinBodyRate int
	// IdleTimeout closes an HTTP connection between requests. The default is
	// 620 s, so that common load balancers close theirs first.
	IdleTimeout time.Duration

	proxies trustedproxy.Proxies // TrustedProxies, parsed
}

func (cfg Config) withDefaults() (Config, error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxLag", &cfg.MaxLag, 100*time.Millisecond)
	setting.Default(&problems, "MaxGoroutines", &cfg.MaxGoroutines, 0)
	setting.Default(&problems, "MaxRequestLine", &cfg.MaxRequestLine, 16<<10)
	setting.Default(&problems, "MaxHeaderBytes", &cfg.MaxHeaderBytes, 64<<10)
	setting.Default(&problems, "MaxHeaderCount", &cfg.MaxHeaderCount, 128)
	setting.Default(&problems, "MaxBodyBytes", &cfg.MaxBodyBytes, 8<<20)
	setting.Default(&problems, "HeaderTimeout", &cfg.HeaderTimeout, 10*time.Second)
	setting.Default(&problems, "BodyTimeout", &cfg.BodyTimeout, time.Minute)
	setting.Default(&problems, "MinBodyRate", &cfg.MinBodyRate, 256)
	setting.Default(&problems, "IdleTimeout", &cfg.IdleTimeout, 620*time.Second)
	cfg.HTTP2 = cfg.HTTP2.withDefaults(&problems, cfg.MaxHeaderBytes+cfg.MaxRequestLine)
	var err error
	if cfg.proxies, err = trustedproxy.Parse(cfg.TrustedProxies); err != nil {
		problems.Add(setting.Blame(fmt.Errorf("TrustedProxies: %w", err), "TrustedProxies"))
	}
	return cfg, problems.Err()
}

func (cfg *Config) cluster() cluster.Config {
	return cluster.Config{
		Mode: cfg.Mode, Workers: cfg.Workers, Policy: cfg.Policy, Supervision: cfg.Supervision, MaxConnections: cfg.MaxConnections,
		DrainDelay: cfg.DrainDelay, DrainTimeout: cfg.DrainTimeout, DrainSpread: cfg.DrainSpread,
		OnStart: cfg.OnStart, OnStop: cfg.OnStop,
		Loop: reactor.Config{
			Driver: cfg.Driver, Logger: cfg.Logger, SliceBudget: cfg.SliceBudget, StallThreshold: cfg.StallThreshold,
			Watermarks: cfg.Watermarks, WriteTimeout: cfg.WriteTimeout, LingerTimeout: cfg.LingerTimeout, DialTimeout: cfg.DialTimeout,
			HandshakeTimeout: cfg.HandshakeTimeout, MaxHandshakes: cfg.MaxHandshakes, MaxPosted: cfg.MaxPosted, Debug: cfg.Debug,
		},
	}
}

// http takes the limits on output from a running loop, which has applied their defaults.
func (cfg *Config) http(loop *reactor.Config) exchange.Config {
	return exchange.Config{
		Limits:       http1.Limits{RequestLine: cfg.MaxRequestLine, HeaderBytes: cfg.MaxHeaderBytes, HeaderCount: cfg.MaxHeaderCount},
		MaxBodyBytes: cfg.MaxBodyBytes, MinBodyRate: cfg.MinBodyRate, Proxies: cfg.proxies,
		HeaderTimeout: cfg.HeaderTimeout, BodyTimeout: cfg.BodyTimeout, IdleTimeout: cfg.IdleTimeout,
		WriteTimeout: loop.WriteTimeout, Watermarks: loop.Watermarks,
	}
}
