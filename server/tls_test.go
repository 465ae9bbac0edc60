package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestHTTPSCarriesPipelinedRequestsAndLargeBodiesInBothVersionsOfTLS(t *testing.T) {
	tlsEach(t, func(r *rig.Rig, start tlsStarter) {
		s := start(r, server.Config{}, nil)
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			cfg := s.cert.Client()
			cfg.MaxVersion = version
			c := s.wire(s.shake(s.ln.Addr(), cfg))
			c.send(httpHead("GET /hello") + httpPost("/echo", httpPayload()))
			c.want(200, "hello")
			c.want(200, httpPayload())
			c.send(httpHead("GET /hello", "Connection: close")).wantLast(200)
		}
		s.equal("log", s.Logged(), "")
	})
}

func TestBothKindsOfHandlerSeeTheHandshakeAndTheClientsCertificate(t *testing.T) {
	describe := func(state *tls.ConnectionState) string {
		return fmt.Sprintln(state.ServerName, state.NegotiatedProtocol, state.VerifiedChains[0][0].Subject.CommonName)
	}
	tlsEach(t, func(r *rig.Rig, start tlsStarter) {
		device := certs.New(r, "device-7")
		s := start(r, server.Config{}, func(s *tlsSite, cfg *tls.Config) {
			cfg.ClientAuth, cfg.ClientCAs = tls.RequireAndVerifyClientCert, device.Pool
			s.mux.Handle("/loop", func(w *server.Response, r *server.Request) error { return w.Text(200, describe(r.TLS())) })
			s.mux.Mount("/std", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, describe(r.TLS)) }))
		})
		cfg := s.cert.Client()
		cfg.NextProtos = []string{"http/1.1"}
		if _, err := s.shake(s.ln.Addr(), cfg).Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate required") {
			r.Fatalf("a client without a certificate got %v", err)
		}
		s.AwaitLog("didn't provide a certificate")

		cfg.Certificates = []tls.Certificate{device.Certificate}
		c := s.wire(s.shake(s.ln.Addr(), cfg)).send(httpHead("GET /loop") + httpHead("GET /std"))
		c.want(200, "test http/1.1 device-7\n")
		c.want(200, "test http/1.1 device-7\n")
	})
}

func TestSessionResumesOnEveryWorker(t *testing.T) {
	tlsEach(t, func(r *rig.Rig, start tlsStarter) {
		s := start(r, server.Config{Workers: 3}, func(s *tlsSite, _ *tls.Config) {
			s.mux.Handle("/", func(w *server.Response, r *server.Request) error {
				return w.Text(200, fmt.Sprint(r.Worker().ID(), r.TLS().DidResume))
			})
		})
		cfg := s.cert.Client()
		cfg.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		ask := func() string { return s.wire(s.shake(s.ln.Addr(), cfg)).send(httpHead("GET /")).reply().text }
		s.equal("the first", ask(), "0 false")
		for seen := map[string]bool{}; len(seen) < 3; {
			got := ask()
			if seen[got] = true; !strings.HasSuffix(got, "true") {
				r.Fatalf("worker and resumption: %s", got)
			}
		}
	})
}

func TestPlainHTTPOnTheTLSPortIsToldSo(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tlsStart(r, server.Config{}, nil)
		reply := s.dial(httpPost("/echo", httpPayload()[:100_000])).wantLast(400)
		s.equal("the advice", strings.Contains(reply.text, "use https://"), true)
		s.AwaitLog("the client sent plain HTTP")
		s.dial("\x00\x01 no protocol at all").wantEOF()
		s.secure().wantAlive()
	})
}

func TestClientThatConnectsAndLeavesIsNotLogged(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tlsStart(r, server.Config{}, nil)
		c := s.dial("")
		s.Must(c.CloseWrite())
		c.wantEOF()
		s.equal("log", s.Logged(), "")
	})
}

func TestTCPOverTLSEchoesEverythingAfterAHalfClose(t *testing.T) {
	tlsEach(t, func(r *rig.Rig, start tlsStarter) {
		var ln *cluster.Listener
		reasons := make(chan error, 1)
		s := start(r, server.Config{}, func(s *tlsSite, cfg *tls.Config) {
			cfg = cfg.Clone()
			cfg.NextProtos = []string{"echo"}
			ln = s.optIn(s.srv.TLS("127.0.0.1:0", tcpHandler{
				Open: func(c *tcpConn) error { return tcpEcho(c, []byte(c.TLS().NegotiatedProtocol)) },
				// Awaiting makes the connection pause, with records and their end still to be reported.
				Frame: func(c *tcpConn, p []byte) error { return errors.Join(c.Task().Sleep(0), tcpEcho(c, p)) },
				Close: func(_ *tcpConn, reason error) { reasons <- reason },
			}, cfg))
		})
		cfg, payload := s.cert.Client(), strings.Repeat(httpPayload(), 3)
		cfg.NextProtos = []string{"echo"}
		conn := s.shake(ln.Addr(), cfg)
		go tcpClient{conn, r}.finish(payload)
		tcpClient{conn, r}.expectLast("echo" + payload)
		s.Must(rig.Receive(r, reasons))
	})
}

func TestTLSTellsAnOrderlyEndFromACutRecordOrAForgedOne(t *testing.T) {
	tlsEach(t, func(r *rig.Rig, start tlsStarter) {
		var ln *cluster.Listener
		reasons := make(chan error, 1)
		s := start(r, server.Config{}, func(s *tlsSite, cfg *tls.Config) {
			ln = s.optIn(s.srv.TLS("127.0.0.1:0", tcpHandler{Frame: tcpEcho, Close: func(_ *tcpConn, reason error) { reasons <- reason }}, cfg))
		})
		end := func(last string) error {
			conn := s.shake(ln.Addr(), s.cert.Client())
			tcpClient{conn, r}.roundTrip("ping")
			raw := tcpClient{conn.NetConn().(rig.Client), r}
			raw.send(last)
			_ = raw.CloseWrite() // the server may have reset it already
			return rig.Receive(r, reasons)
		}
		s.Must(end(""))
		s.wantErr(end("\x17\x03\x03\x00\x20half"), io.ErrUnexpectedEOF)
		s.equal("a forged record", strings.Contains(fmt.Sprint(end("\x17\x03\x03\x00\x20"+strings.Repeat("x", 0x20))), "bad record MAC"), true)

		conn := s.shake(ln.Addr(), s.cert.Client())
		tcpClient{conn, r}.roundTrip("ping")
		s.Must(conn.Close()) // which does not wait for the server's close_notify
		s.Must(rig.Receive(r, reasons))
	})
}

func TestTLSClientThatNeverReadsIsHeldBackAndThenDropped(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		var ln *cluster.Listener
		reasons := make(chan error, 1)
		s := tlsStart(r, server.Config{}, func(s *tlsSite, cfg *tls.Config) {
			ln = s.srv.TLS("127.0.0.1:0", tcpHandler{Frame: tcpEcho, Close: func(_ *tcpConn, reason error) { reasons <- reason }}, cfg)
		})
		conn := s.shake(ln.Addr(), s.cert.Client())
		s.Must(conn.SetDeadline(time.Time{}))
		if n, err := io.WriteString(conn, strings.Repeat(httpPayload(), 4)); err == nil || n > 1<<20 {
			r.Fatalf("the client wrote %d bytes, and got %v", n, err)
		}
		s.equal("reason", strings.Contains(rig.Receive(r, reasons).Error(), "stopped reading"), true)
	})
}

func TestIdleTLSConnectionsHoldNoGoroutine(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		if r.Driver == "portable" {
			r.Skip("that driver has a goroutine for each connection")
		}
		const crowd = 40
		s := tlsStart(r, server.Config{}, nil)
		s.secure().wantAlive()
		before := runtime.NumGoroutine()
		for range crowd {
			s.secure().wantAlive()
		}
		s.Eventually("the goroutines have gone", func() bool { return runtime.NumGoroutine() < before+crowd/4 })
	})
}

func TestTLSListenerWithoutACertificateFailsTheStart(t *testing.T) {
	srv := server.New(server.Config{})
	srv.HTTPS("127.0.0.1:0", server.NewMux(), nil)
	srv.TLS("localhost:0", tcpEchoLines(), &tls.Config{})
	if err := srv.Start(context.Background()); err == nil || strings.Count(err.Error(), "it has no certificate") != 2 {
		t.Errorf("got %v", err)
	}
}

func TestMoveTLSOnAListenerWithoutTLSFailsTheStart(t *testing.T) {
	srv := server.New(server.Config{})
	srv.HTTP("127.0.0.1:0", server.NewMux()).MoveTLS()
	if err := srv.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "it has no TLS") {
		t.Errorf("got %v", err)
	}
}
