package server_test

import (
	"crypto/tls"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// tlsHalfHello is the start of a record, whose rest never comes.
const tlsHalfHello = "\x16\x03\x01\x02\x00\x01"

// tlsOnHello has hook called in each handshake.
func tlsOnHello(hook func(*tls.ClientHelloInfo)) func(*tlsSite, *tls.Config) {
	return func(_ *tlsSite, cfg *tls.Config) {
		cfg.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			hook(hello)
			return nil, nil
		}
	}
}

func (s *tlsSite) beginHandshake(name string) <-chan error {
	cfg, result := s.cert.Client(), make(chan error, 1)
	cfg.NextProtos = []string{name, "http/1.1"}
	conn := tls.Client(s.Dial(s.ln.Addr()), cfg)
	go func() { result <- conn.Handshake() }()
	return result
}

func TestHandshakeEndsAtItsTimeoutHoweverTheClientDawdles(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := tlsStart(r, server.Config{HandshakeTimeout: 3 * time.Second}, nil)
		for _, start := range []string{"", tlsHalfHello} {
			began, c := time.Now(), s.dial(start)
			for range 2 * min(len(start), 1) {
				time.Sleep(time.Second)
				c.send("\x00")
			}
			c.wantEOF()
			(&tcpServer{Rig: r}).expectAbout(began, 3*time.Second)
		}
		s.AwaitLog("the handshake took too long")
	})
}

func TestBlockedHandshakesHoldUpNeitherTheLoopNorOtherHandshakes(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		entered, release := make(chan bool, 16), make(chan bool)
		s := tlsStart(r, server.Config{}, tlsOnHello(func(hello *tls.ClientHelloInfo) {
			if len(hello.SupportedProtos) > 0 {
				entered <- true
				<-release
			}
		}))
		var blocked []<-chan error
		for range 6 {
			blocked = append(blocked, s.beginHandshake("slow"))
			rig.Receive(r, entered)
		}
		s.secure().wantAlive()
		close(release)
		for _, result := range blocked {
			s.Must(rig.Receive(r, result))
		}
	})
}

func TestHandshakesBeyondTheLimitWaitTheirTurn(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		var entered atomic.Int64
		release := make(chan bool)
		s := tlsStart(r, server.Config{MaxHandshakes: 2}, tlsOnHello(func(*tls.ClientHelloInfo) {
			entered.Add(1)
			<-release
		}))
		var results []<-chan error
		for range 5 {
			results = append(results, s.beginHandshake("any"))
		}
		time.Sleep(15 * time.Second) // past the timeout, but the delay is the server's
		s.equal("handshakes under way", entered.Load(), int64(2))
		close(release)
		for _, result := range results {
			s.Must(rig.Receive(r, result))
		}
	})
}

func TestSilentClientsGiveUpTheirPlacesInTheHandshakeLimit(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := tlsStart(r, server.Config{MaxHandshakes: 2}, nil)
		first := s.dial(tlsHalfHello)
		time.Sleep(10 * time.Millisecond)
		s.dial(tlsHalfHello)
		synctest.Wait()
		began := time.Now()
		s.secure().wantAlive()
		(&tcpServer{Rig: r}).expectAbout(began, 990*time.Millisecond)
		first.wantEOF()
	})
}

func TestHandshakeThatStaysBlockedIsCancelled(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		cancelled := make(chan bool)
		s := tlsStart(r, server.Config{}, tlsOnHello(func(hello *tls.ClientHelloInfo) {
			<-hello.Context().Done()
			close(cancelled)
		}))
		s.wantErr(rig.Receive(r, s.beginHandshake("any")), io.EOF)
		rig.Receive(r, cancelled)
	})
}

func TestPanicInATLSCallbackCostsOneConnection(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tlsStart(r, server.Config{}, tlsOnHello(func(hello *tls.ClientHelloInfo) {
			if len(hello.SupportedProtos) > 0 {
				panic("no certificate today")
			}
		}))
		s.wantErr(rig.Receive(r, s.beginHandshake("any")), io.EOF)
		s.AwaitLog("tls_handshake_test.go")
		s.secure().wantAlive()
	})
}

func TestHandshakeThatEndsDuringAStopStillHearsOfIt(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var ln *cluster.Listener
		entered, release := make(chan bool), make(chan bool)
		s := tlsStart(r, server.Config{}, func(s *tlsSite, cfg *tls.Config) {
			tlsOnHello(func(*tls.ClientHelloInfo) { entered <- true; <-release })(s, cfg)
			ln = s.srv.TLS("127.0.0.1:0", tcpHandler{Frame: tcpEcho, Draining: func(c *tcpConn) {
				_ = tcpEcho(c, []byte("bye"))
				c.Close()
			}}, cfg)
		})
		go func() {
			<-entered
			s.drain()
			close(release)
		}()
		tcpClient{s.shake(ln.Addr(), s.cert.Client()), r}.expectLast("bye")
	})
}
