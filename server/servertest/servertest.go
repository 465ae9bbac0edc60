// Package servertest runs a service on a free loopback port for the length of a test.
//
//	site := servertest.HTTP(t, mux)
//	response, err := site.Client.Get(site.URL + "/hello")
//
// The server is in debug mode, and logs to the test's output. When the test ends it is
// stopped gracefully, and the test fails if something had to be cut off.
// Variables such as ROTA_MAX_BODY_BYTES apply, except those for the mode, the number
// of workers, and the drain's delay and timeout.
package servertest

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/server"
)

// AnyPort is the address of a free port on loopback.
const AnyPort = "127.0.0.1:0"

// Site is a running HTTP service.
type Site struct {
	// URL has no final slash, as in "http://127.0.0.1:41234".
	URL string
	// Client trusts the site's certificate. Its connections are closed when the test ends.
	Client *http.Client
}

// HTTP serves h. For an [http.Handler], use [server.FromHTTP].
func HTTP(t testing.TB, h server.Handler) *Site {
	t.Helper()
	srv := newServer(t)
	ln := srv.HTTP(AnyPort, h)
	Start(t, srv)
	return SiteOf(t, ln)
}

// SiteOf returns the site of a plain HTTP listener, after [Start].
func SiteOf(t testing.TB, ln *cluster.Listener) *Site {
	return newSite(t, "http://"+ln.Addr().String(), &http.Transport{})
}

// HTTPS serves h over TLS, with a new certificate. The site's client speaks HTTP/2.
func HTTPS(t testing.TB, h server.Handler) *Site {
	t.Helper()
	srv, cert := newServer(t), certs.New(t, "localhost")
	ln := srv.HTTPS(AnyPort, h, cert.Server())
	Start(t, srv)
	return newSite(t, "https://"+ln.Addr().String(), &http.Transport{TLSClientConfig: cert.Client(), ForceAttemptHTTP2: true})
}

// TCP serves h, and returns its address.
func TCP(t testing.TB, h server.TCPService) string {
	t.Helper()
	srv := newServer(t)
	ln := srv.TCP(AnyPort, h)
	Start(t, srv)
	return ln.Addr().String()
}

// Start runs a server that has its own settings or several listeners, each on [AnyPort].
func Start(t testing.TB, srv *server.Server) {
	t.Helper()
	if srv.Role() != cluster.Standalone {
		t.Fatalf("the server is in process mode, which would run the tests again in each worker: set its Mode to cluster.WorkerMode")
	}
	// Not the test's context, which ends before the clients' clean-up.
	ctx, stop := context.WithCancel(context.Background())
	if err := srv.Start(ctx); err != nil {
		stop()
		t.Fatalf("start the server: %v", err)
	}
	t.Cleanup(func() {
		stop()
		if err := srv.Wait(); err != nil {
			t.Errorf("stop the server: %v", err)
		}
	})
}

// newServer has two workers, so that the race detector sees state that they share.
// It sets DrainDelay, so that a ROTA_DRAIN_DELAY meant for production does not hold up every test.
func newServer(t testing.TB) *server.Server {
	return server.New(server.Config{
		Mode: cluster.WorkerMode, Workers: 2, Debug: true, DrainDelay: time.Nanosecond, DrainTimeout: 10 * time.Second,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
}

func newSite(t testing.TB, url string, transport *http.Transport) *Site {
	// Closing idle connections is not enough: one of HTTP/2 seems busy for a moment
	// after its last response, and would hold the stop up for seconds.
	ended, end := context.WithCancel(context.Background())
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ended, func() { conn.Close() })
		}
		return conn, err
	}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		end()
	})
	return &Site{URL: url, Client: &http.Client{Transport: transport}}
}
