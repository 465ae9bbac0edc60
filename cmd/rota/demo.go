package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/cmd/rota/internal/demo"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/observe"
	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/redis"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/files"
	"github.com/rota/rota/server/proxy"
)

type demoOptions struct {
	server          server.Config
	permits         semaphore.Config
	rate            int
	http, echo, udp string
	redis           string
	admin           adminAddress
	https           string
	keys            server.KeyPair
	moveTLS         bool
	proxy, upstream string
	forward         []string
	files           string
	dashboard       demo.Dashboard
}

func demoCommand() *cobra.Command {
	o := demoOptions{rate: 100, permits: semaphore.Config{Name: "limited", Limit: 8, Queue: 64, Timeout: 200 * time.Millisecond, Shared: true}}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the reference service",
		Long: `Run the reference service. Its front page lists its routes.

An address is host:port, :port, a bare port, [::1]:port or unix:PATH.
SIGINT or SIGTERM stops it gracefully; a second one stops it at once.
In process mode, SIGHUP reloads it.

Variables such as ROTA_WORKERS=3 and ROTA_IDLE_TIMEOUT=30s set the server's
settings, as for any Rota service. A flag that is given wins over its variable.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.server.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			if cmd.Flags().Changed("stall-threshold") && o.server.StallThreshold == 0 {
				o.server.StallThreshold = reactor.NoStallReports
			}
			unsetOverriddenVariables(cmd.Flags())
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
	flags.BoolVar(&o.moveTLS, "move-tls", false, "move its TLS 1.3 connections to the new workers at a reload")
	flags.StringVar(&o.echo, "echo", "", "serve TCP echo on this `address`")
	flags.StringVar(&o.udp, "udp", "", "serve UDP echo on this `address`")
	flags.StringVar(&o.proxy, "proxy", "", "serve a TCP proxy on this `address`")
	flags.StringVar(&o.upstream, "upstream", "", "the `address` that the proxy connects to")
	flags.StringSliceVar(&o.forward, "forward", nil, "pass /up/PATH to /PATH on these `URLs`, separated by commas")
	flags.StringVar(&o.files, "files", "", "serve this `folder` under /files/")
	flags.StringVar(&o.redis, "redis", "", "share topics and /rated with every instance that uses the Redis or Valkey server at this `URL`")
	flags.Var(&o.admin, "admin", "serve the dashboard, metrics, health checks and profiles on this `address`, or off (default "+defaultAdmin+", or a free port if that is busy)")
	flags.Var((*count)(&o.server.Workers), "workers", "number of loops, or of processes (default GOMAXPROCS)")
	flags.StringVar((*string)(&o.server.Mode), "mode", "", "worker or process (default worker)")
	flags.StringVar((*string)(&o.server.Policy), "policy", "", "round-robin, least-connections, source-hash or kernel (default round-robin)")
	flags.StringVar(&o.server.Supervision.ControlSocket, "control", "", "the `path` of the socket for status, reload and scale, or off")
	flags.StringVar((*string)(&o.server.Driver), "driver", "", "epoll or portable (default the best for this system)")
	flags.Var((*count)(&o.permits.Limit), "limit", "requests that /limited serves at once, in all processes together")
	flags.Var((*count)(&o.permits.Queue), "queue", "requests that may wait for /limited")
	flags.Var((*duration)(&o.permits.Timeout), "queue-timeout", "time that they may wait")
	flags.Var((*count)(&o.rate), "rate", "requests that /rated serves each second, in all processes together, in bursts of a tenth of that")
	flags.Var((*duration)(&o.server.HeaderTimeout), "header-timeout", "time for a request's header (default 10s)")
	flags.Var((*duration)(&o.server.IdleTimeout), "idle-timeout", "time between a connection's requests (default 620s)")
	flags.Var((*duration)(&o.server.DrainTimeout), "drain-timeout", "time that a stop waits for connections (default 30s)")
	flags.Var((*duration)(&o.server.DrainDelay), "drain-delay", "time that a stop goes on serving while /readyz fails")
	flags.Var((*duration)(&o.server.StallThreshold), "stall-threshold", "time that a callback may hold a loop before it is logged, or 0 for never (default 100ms)")
	flags.Var((*duration)(&o.server.Supervision.HangTimeout), "hang-timeout", "time that a loop may be stuck (default 10s)")
	return cmd
}

// unsetOverriddenVariables lets a flag win even when it is 0 or false, which in a Config would leave the field to its variable.
func unsetOverriddenVariables(flags *pflag.FlagSet) {
	for flag, variable := range map[string]string{
		"h2c": "ROTA_CLEARTEXT_HTTP2", "workers": "ROTA_WORKERS", "hang-timeout": "ROTA_HANG_TIMEOUT",
		"header-timeout": "ROTA_HEADER_TIMEOUT", "idle-timeout": "ROTA_IDLE_TIMEOUT",
		"drain-timeout": "ROTA_DRAIN_TIMEOUT", "drain-delay": "ROTA_DRAIN_DELAY",
	} {
		if flags.Changed(flag) {
			os.Unsetenv(variable)
		}
	}
}

type listener struct {
	protocol string
	*cluster.Listener
}

func (o *demoOptions) limits(shared *redis.Client) (limits demo.Limits, err error) {
	if o.permits.Limit == 0 {
		return limits, errors.New("--limit is 0: it must be at least 1")
	}
	if o.permits.Queue == 0 || o.permits.Timeout == 0 {
		o.permits.Queue = semaphore.NoQueue
	}
	if limits.Permits, err = semaphore.New(o.permits); err != nil {
		return limits, fmt.Errorf("--limit: %w", err)
	}
	if limits.Rate, err = ratelimit.New(ratelimit.Config{Name: "rated", Rate: o.rate, Burst: max(o.rate/10, 1), Store: shared.Rates()}); err != nil {
		return limits, fmt.Errorf("--rate: %w", err)
	}
	return limits, nil
}

// listen is given no client without --redis.
func (o *demoOptions) listen(srv *server.Server, shared *redis.Client) ([]listener, error) {
	limits, err := o.limits(shared)
	if err != nil {
		return nil, err
	}
	topics, err := server.NewTopics(server.TopicsConfig{History: server.History{Age: 10 * time.Minute}, Broker: shared.Topics()})
	if err != nil {
		return nil, err
	}
	routes, err := demo.Routes(limits, topics, &o.dashboard)
	if err != nil {
		return nil, err
	}
	if o.forward != nil {
		forward, err := proxy.New(proxy.Config{Upstreams: o.forward, StripPrefix: "/up"})
		if err != nil {
			return nil, fmt.Errorf("--forward: %w", err)
		}
		routes.Handle("/up/", forward.Serve)
	}
	if o.files != "" {
		static, err := files.New(files.Config{Dir: o.files})
		if err != nil {
			return nil, fmt.Errorf("--%w", err) // it begins with "files:"
		}
		routes.Handle("GET /files/", static.Serve)
	}
	listeners := []listener{{"http", srv.HTTP(o.http, routes)}}
	if (o.https == "") != (o.keys.CertFile == "") || (o.https == "") != (o.keys.KeyFile == "") {
		return nil, errors.New("--https, --cert and --key go together: give all three")
	}
	if o.moveTLS && o.https == "" {
		return nil, errors.New("--move-tls needs --https")
	}
	if o.https != "" {
		certificates, err := server.TLSFromFiles(o.server.Logger, o.keys)
		if err != nil {
			return nil, err
		}
		secure := srv.HTTPS(o.https, routes, certificates)
		if o.moveTLS {
			secure.MoveTLS()
		}
		listeners = append(listeners, listener{"https", secure})
	}
	if o.echo != "" {
		listeners = append(listeners, listener{"echo", srv.TCP(o.echo, demo.Echo())})
	}
	if o.udp != "" {
		listeners = append(listeners, listener{"udp", srv.UDP(o.udp, demo.EchoUDP())})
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
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if !o.admin.off() {
		o.server.Supervision.OnEvent = o.onEvent
	}
	log, srv := o.server.Logger, server.New(o.server)
	var shared *redis.Client
	if o.redis != "" {
		var err error
		if shared, err = redis.New(redis.Config{URL: o.redis, Logger: log}); err != nil {
			return fmt.Errorf("--redis: %w", err)
		}
		defer shared.Close()
	}
	listeners, err := o.listen(srv, shared)
	if err != nil {
		return err
	}
	var admin *observe.Admin
	if !o.admin.off() {
		admin = observe.New(srv, observe.Config{})
		defer admin.Close()
		if err := o.dashboard.Attach(srv); err != nil {
			return err
		}
	}
	if srv.Role() == cluster.WorkerProcess {
		return quietStop(ctx, srv.Run(ctx)) // only the primary prints
	}
	if err := srv.Start(ctx); err != nil {
		return quietStop(ctx, err)
	}
	// After the start, so that the default gives way to an --http on the same port.
	adminAt, err := o.admin.serve(admin)
	if err != nil {
		stop()
		return errors.Join(fmt.Errorf("--admin: %w", err), srv.Wait())
	}
	o.dashboard.Set(adminAt)
	for _, ln := range listeners {
		log.Info("serving", "protocol", ln.protocol, "address", ln.Addr().String(), "workers", srv.WorkerCount())
	}
	if adminAt != nil {
		log.Info("serving", "protocol", "admin", "address", adminAt.String())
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
		log.Warn("stopped", "error", err)
	}
	return quietStop(ctx, err)
}

func (o *demoOptions) onEvent(e cluster.Event) {
	if e.Kind == cluster.EventServing {
		o.dashboard.Announce()
	}
	e.Log(o.server.Logger)
}

// quietStop drops an error that says only that the demo was asked to stop, and did.
func quietStop(ctx context.Context, err error) error {
	if errors.Is(err, context.Cause(ctx)) || errors.Is(err, cluster.ErrDraining) || errors.Is(err, cluster.ErrDrainTimeout) {
		return nil
	}
	return err
}
