package outbound

import (
	"cmp"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// sockets has the reactor's internal operations. It belongs to no loop.
var sockets = seam.Open(new(reactor.Loop))

var errNoReactor = errors.New("the task's loop does no I/O: make it with reactor.New")

// Config is the part of client.Config that bounds connections and calls.
type Config struct {
	TLS                                  *tls.Config
	MaxConns, MaxWaiting, MaxHeaderBytes int
	Timeout, ConnectTimeout, IdleTimeout time.Duration
}

// Protocol is the versions of HTTP that an origin may be spoken to in.
type Protocol uint8

// The protocols.
const (
	Negotiated Protocol = iota // HTTP/2 if TLS agrees on it, or else HTTP/1.1
	HTTP1
	HTTP2 // even without TLS
)

// Origin is where calls go.
type Origin struct {
	// Address is "host:port" or "unix:PATH".
	Address string
	// ServerName is what the certificate must name, or "" for no TLS.
	ServerName string
	Protocol   Protocol
}

// Pools has the pools of every loop for one set of settings. It is safe from any goroutine.
type Pools struct {
	cfg     Config
	limits1 http1.Limits
	limits2 http2.Limits
	groups  sync.Map // a *group under each *scheduler.Loop that has a pool
}

// NewPools fills in the defaults of cfg.
func NewPools(problems *setting.Problems, cfg Config) *Pools {
	setting.Default(problems, "MaxConns", &cfg.MaxConns, 1024)
	setting.Default(problems, "MaxWaiting", &cfg.MaxWaiting, 16<<10)
	setting.Default(problems, "MaxHeaderBytes", &cfg.MaxHeaderBytes, 256<<10)
	setting.Default(problems, "Timeout", &cfg.Timeout, time.Minute)
	setting.Default(problems, "ConnectTimeout", &cfg.ConnectTimeout, 10*time.Second)
	setting.Default(problems, "IdleTimeout", &cfg.IdleTimeout, time.Minute)
	setting.AtMost(problems, "MaxHeaderBytes", cfg.MaxHeaderBytes, 1<<28)
	cfg.TLS = cmp.Or(cfg.TLS, &tls.Config{}).Clone()
	if cfg.TLS.ClientSessionCache == nil {
		cfg.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	}
	const mostFields = 1024
	return &Pools{
		cfg:     cfg,
		limits1: http1.Limits{HeaderBytes: cfg.MaxHeaderBytes, HeaderCount: mostFields},
		limits2: http2.Limits{Bytes: cfg.MaxHeaderBytes, Fields: mostFields, Continuations: 8 + cfg.MaxHeaderBytes/(4<<10)},
	}
}

// group is one loop's pools. It and each of them exist only while they have a call or a connection.
type group struct {
	*Pools
	loop    *reactor.Loop
	pools   map[Origin]*Pool
	retries retryBudget
	scratch []byte
}

// For returns l's pool for origin, in which the caller must start a call at once. It is loop-only.
func (ps *Pools) For(l *scheduler.Loop, origin Origin) (*Pool, error) {
	found, ok := ps.groups.Load(l)
	if !ok {
		loop := sockets.LoopOf(l)
		if loop == nil {
			return nil, errNoReactor
		}
		found = &group{Pools: ps, loop: loop, pools: map[Origin]*Pool{}}
		ps.groups.Store(l, found)
	}
	g := found.(*group)
	p := g.pools[origin]
	if p == nil {
		p = &Pool{group: g, core: tasks.Core(l), origin: origin, multiplexes: origin.mayMultiplex(), streams: assumedStreams}
		p.meter = metrics.OpenUpstream(origin.Address, p.core.Clock())
		g.pools[origin] = p
	}
	return p, nil
}

func (o Origin) mayMultiplex() bool {
	return o.Protocol == HTTP2 || o.Protocol == Negotiated && o.ServerName != ""
}

func (g *group) forget(p *Pool) {
	if g.pools[p.origin] != p {
		return
	}
	delete(g.pools, p.origin)
	p.meter.Close()
	if len(g.pools) == 0 {
		g.groups.Delete(g.loop.Loop)
	}
}

// write queues out, which was built on scratch, and reports whether raw has room for more.
func (g *group) write(raw *reactor.Conn, out []byte) (more bool) {
	const mostKept = 256 << 10
	more, _ = sockets.Queue(raw, out) // OnClose reports a failure
	if cap(out) <= mostKept {
		g.scratch = out[:0]
	}
	return more
}
