package server_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// tlsSite serves the mux over HTTPS, and on a second listener without TLS.
type tlsSite struct {
	*httpSite
	cert  certs.Cert
	plain *cluster.Listener
	wait  func() error
	// ownRecords has Rota's record layer take over on its TLS listeners.
	ownRecords bool
}

// tlsStart lets setUp change the TLS config and add listeners. It has one worker unless cfg says otherwise.
func tlsStart(r *rig.Rig, cfg server.Config, setUp func(*tlsSite, *tls.Config)) *tlsSite {
	r.Helper()
	cfg.Workers, cfg.Driver, cfg.Logger = max(cfg.Workers, 1), reactor.Driver(r.Driver), r.Logger
	ctx, cancel := context.WithCancel(context.Background())
	s := &tlsSite{httpSite: &httpSite{Rig: r, mux: server.NewMux(), srv: server.New(cfg), cancel: cancel}, cert: certs.New(r, "test")}
	s.mux.Handle("/hello", httpHello)
	s.mux.Handle("/echo", httpEcho)
	secure := s.cert.Server()
	if setUp != nil {
		setUp(s, secure)
	}
	s.ln, s.plain = s.optIn(s.srv.HTTPS("127.0.0.1:0", s.mux, secure)), s.srv.HTTP("127.0.0.1:0", s.mux)
	s.wait = sync.OnceValue(s.srv.Wait)
	r.Must(s.srv.Start(ctx))
	r.Cleanup(func() {
		cancel()
		if err := s.wait(); err != nil {
			r.Errorf("the stop was not clean: %v", err)
		}
	})
	return s
}

type tlsStarter = func(*rig.Rig, server.Config, func(*tlsSite, *tls.Config)) *tlsSite

// tlsEach runs test on every driver, with crypto/tls's record layer and with Rota's.
func tlsEach(t *testing.T, test func(r *rig.Rig, start tlsStarter)) {
	t.Run("crypto/tls", func(t *testing.T) { rig.Each(t, func(r *rig.Rig) { test(r, tlsStart) }) })
	t.Run("MoveTLS", func(t *testing.T) { rig.Each(t, func(r *rig.Rig) { test(r, tlsStartMoving) }) })
}

func tlsStartMoving(r *rig.Rig, cfg server.Config, setUp func(*tlsSite, *tls.Config)) *tlsSite {
	return tlsStart(r, cfg, func(s *tlsSite, secure *tls.Config) {
		s.ownRecords = true
		if setUp != nil {
			setUp(s, secure)
		}
	})
}

func (s *tlsSite) optIn(ln *cluster.Listener) *cluster.Listener {
	if s.ownRecords {
		ln.MoveTLS()
	}
	return ln
}

func (s *tlsSite) shake(to net.Addr, cfg *tls.Config) *tls.Conn {
	s.Helper()
	conn := tls.Client(s.Dial(to), cfg)
	s.Must(conn.Handshake())
	return conn
}

func (s *tlsSite) wire(conn *tls.Conn) *httpWire {
	return &httpWire{conn, s.httpSite, bufio.NewReader(conn)}
}

// secure opens an HTTP/1.1 connection.
func (s *tlsSite) secure() *httpWire {
	s.Helper()
	return s.wire(s.shake(s.ln.Addr(), s.cert.Client()))
}
