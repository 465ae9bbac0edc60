package client

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/outbound"
)

// Config describes a [Client]. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// TLS is copied. By default the system's roots are trusted, and HTTP/2 is offered.
	TLS *tls.Config
	// CleartextHTTP2 speaks HTTP/2 to http:// URLs, whose servers must know of it.
	CleartextHTTP2 bool
	// MaxRedirects is how many are followed. By default none is, and the reply is returned.
	MaxRedirects int
	// Prepare, if set, may change the header of each request, as a tracing library's propagator does. It runs in the task.
	Prepare func(ctx context.Context, header http.Header)

	// Timeout bounds a call whose reply is read whole, from the end of its request. For
	// one that streams, it bounds each wait for the upstream. The default is 60 s.
	Timeout time.Duration
	// ConnectTimeout bounds a name's look-up, the dial and the TLS handshake together. The default is 10 s.
	ConnectTimeout time.Duration
	// IdleTimeout closes a connection that has had no call. The default is 60 s, or less if the server says so.
	IdleTimeout time.Duration
	// MaxConns bounds each loop's connections to one upstream. The default is 1,024.
	MaxConns int
	// MaxWaiting bounds the calls that wait for those. Others fail with
	// [scheduler.ErrQueueFull], which a server answers with 503. The default is 16,384.
	MaxWaiting int
	// MaxHeaderBytes bounds a reply's head. The default is 256 KiB.
	MaxHeaderBytes int
	// MaxBodyBytes bounds a reply that is read whole, before and after gzip is undone. The default is 8 MiB.
	MaxBodyBytes int
}

// Client has settings, and for each loop the connections that were made with them. Make one, and keep it.
type Client struct {
	cfg   Config
	pools *outbound.Pools
}

// Default has the zero [Config].
var Default, _ = New(Config{})

// New returns a client, or what is wrong with cfg.
func New(cfg Config) (*Client, error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxRedirects", &cfg.MaxRedirects, 0)
	setting.Default(&problems, "MaxBodyBytes", &cfg.MaxBodyBytes, 8<<20)
	pools := outbound.NewPools(&problems, outbound.Config{
		TLS: cfg.TLS, MaxConns: cfg.MaxConns, MaxWaiting: cfg.MaxWaiting, MaxHeaderBytes: cfg.MaxHeaderBytes,
		Timeout: cfg.Timeout, ConnectTimeout: cfg.ConnectTimeout, IdleTimeout: cfg.IdleTimeout,
	})
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return &Client{cfg, pools}, nil
}
