package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/demo"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

type demoOptions struct {
	server          server.Config
	permits         semaphore.Config
	http, echo      string
	https           string
	keys            server.KeyPair
	proxy, upstream string
}

func demoCommand() *cobra.Command {
	o := demoOptions{permits: semaphore.Config{Limit: 8, Queue: 64, Timeout: 200 * time.Millisecond}}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the reference service",
		Long: `Run the reference service. Its front page lists its routes.

An address is host:port, :port, a bare port, [::1]:port or unix:PATH.
SIGINT or SIGTERM stops it gracefully; a second one stops it at once.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.server.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			return o.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.http, "http", "127.0.0.1:8080", "serve HTTP on this `address`")
	flags.BoolVar(&o.server.CleartextHTTP2, "h2c", false, "also serve HTTP/2 there, to clients that know of it")
	flags.StringVar(&o.https, "https", "", "serve HTTP/1.1 and HTTP/2 over TLS on this `address`")
	flags.StringVar(&o.keys.CertFile, "cert", "", "the PEM `file` of the certificate chain, reloaded when it changes")
	flags.StringVar(&o.keys.KeyFile, "key", "", "the PEM `file` of its key")
	flags.StringVar(&o.echo, "echo", "", "serve TCP echo on this `address`")
	flags.StringVar(&o.proxy, "proxy", "", "serve a TCP proxy on this `address`")
	flags.StringVar(&o.upstream, "upstream", "", "the `address` that the proxy connects to")
	flags.Var((*count)(&o.server.Workers), "workers", "number of loops (default GOMAXPROCS)")
	flags.StringVar((*string)(&o.server.Driver), "driver", "", "epoll or portable (default the best for this system)")
	flags.Var((*count)(&o.permits.Limit), "limit", "requests that /limited serves at once")
	flags.Var((*count)(&o.permits.Queue), "queue", "requests that may wait for /limited")
	flags.Var((*duration)(&o.permits.Timeout), "queue-timeout", "time that they may wait")
	flags.Var((*duration)(&o.server.HeaderTimeout), "header-timeout", "time for a request's header (default 10s)")
	flags.Var((*duration)(&o.server.IdleTimeout), "idle-timeout", "time between a connection's requests (default 620s)")
	flags.Var((*duration)(&o.server.DrainTimeout), "drain-timeout", "time that a stop waits for connections (default 30s)")
	return cmd
}

type listener struct {
	protocol string
	*cluster.Listener
}

func (o *demoOptions) listen(srv *server.Server) ([]listener, error) {
	if o.permits.Queue == 0 || o.permits.Timeout == 0 {
		o.permits.Queue = semaphore.NoQueue
	}
	permits, err := semaphore.New(o.permits)
	if err != nil {
		return nil, fmt.Errorf("--limit: %w", err)
	}
	routes, err := demo.Routes(permits)
	if err != nil {
		return nil, err
	}
	listeners := []listener{{"http", srv.HTTP(o.http, routes)}}
	if (o.https == "") != (o.keys.CertFile == "") || (o.https == "") != (o.keys.KeyFile == "") {
		return nil, errors.New("--https, --cert and --key go together: give all three")
	}
	if o.https != "" {
		certificates, err := server.TLSFromFiles(o.server.Logger, o.keys)
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, listener{"https", srv.HTTPS(o.https, routes, certificates)})
	}
	if o.echo != "" {
		listeners = append(listeners, listener{"echo", srv.TCP(o.echo, demo.Echo())})
	}
	if (o.proxy == "") != (o.upstream == "") {
		return nil, errors.New("--proxy and --upstream go together: give both")
	}
	if o.proxy != "" {
		if _, err := driver.ParseAddress(o.upstream); err != nil {
			return nil, fmt.Errorf("--upstream: %w", err)
		}
		listeners = append(listeners, listener{"proxy", srv.TCP(o.proxy, demo.Proxy(o.upstream))})
	}
	return listeners, nil
}

func (o *demoOptions) run(ctx context.Context) error {
	log, srv := o.server.Logger, server.New(o.server)
	listeners, err := o.listen(srv)
	if err != nil {
		return err
	}
	if err := srv.Start(ctx); err != nil {
		if errors.Is(err, context.Cause(ctx)) {
			return nil // a signal came before there was anything to drain
		}
		return err
	}
	for _, ln := range listeners {
		log.Info("serving", "protocol", ln.protocol, "address", ln.Addr().String(), "workers", len(srv.Workers()))
	}

	stopped := make(chan error, 1)
	go func() { stopped <- srv.Wait() }()
	select {
	case <-ctx.Done():
		log.Info("draining")
		err = <-stopped
	case err = <-stopped:
	}
	if errors.Is(err, cluster.ErrDrainTimeout) {
		log.Warn("stopped", "error", err) // it was asked to stop, and did
		return nil
	}
	return err
}
