package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// netListenerServer is a server with one NetListener.
type netListenerServer struct {
	*rig.Rig
	srv   *server.Server
	ln    net.Listener
	drain func()
}

func netListenerNew(r *rig.Rig, cfg server.Config, address string) *netListenerServer {
	cfg.Driver, cfg.Logger, cfg.Workers = reactor.Driver(r.Driver), r.Logger, max(cfg.Workers, 1)
	srv := server.New(cfg)
	return &netListenerServer{Rig: r, srv: srv, ln: srv.NetListener(address)}
}

func netListenerStart(r *rig.Rig, cfg server.Config) *netListenerServer {
	r.Helper()
	s := netListenerNew(r, cfg, "127.0.0.1:0")
	r.Must(s.start())
	return s
}

func (s *netListenerServer) start() error {
	ctx, drain := context.WithCancel(context.Background())
	s.drain = drain
	s.Cleanup(func() {
		drain()
		_ = s.srv.Wait() // the tests of stopping check it
	})
	return s.srv.Start(ctx)
}

// netListenerAccepted is what Accept returned.
type netListenerAccepted struct {
	conn net.Conn
	err  error
}

func (s *netListenerServer) beginAccept() <-chan netListenerAccepted {
	result := make(chan netListenerAccepted, 1)
	go func() {
		conn, err := s.ln.Accept()
		result <- netListenerAccepted{conn, err}
	}()
	return result
}

// accepted gives the connection the helpers of a client.
func (s *netListenerServer) accepted(accept <-chan netListenerAccepted) tcpClient {
	s.Helper()
	got := rig.Receive(s, accept)
	s.Must(got.err)
	s.Cleanup(func() { got.conn.Close() })
	s.Must(got.conn.SetDeadline(time.Now().Add(rig.Patience)))
	return tcpClient{got.conn.(rig.Client), s.Rig}
}

func (s *netListenerServer) dial() tcpClient {
	s.Helper()
	return tcpClient{s.Dial(s.ln.Addr()), s.Rig}
}

func (s *netListenerServer) pair() (client, served tcpClient) {
	s.Helper()
	return s.dial(), s.accepted(s.beginAccept())
}

func (s *netListenerServer) expectError(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got %v, want %v", got, want)
	}
}

func (s *netListenerServer) expectReset(c net.Conn) {
	s.Helper()
	if _, err := io.ReadAll(c); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		s.Fatalf("reading ended with %v, want a reset", err)
	}
}

func (s *netListenerServer) awaitRefusal() {
	s.Helper()
	s.Eventually("the port is closed", func() bool {
		client, err := s.Connect(s.ln.Addr())
		if err == nil {
			client.Close()
		}
		return err != nil
	})
}

// fill writes until c takes no more, and returns what it took.
func (s *netListenerServer) fill(c net.Conn) (taken []byte) {
	s.Helper()
	const beyondAllBuffers = 64 << 20
	source, piece := rand.NewChaCha8([32]byte{}), make([]byte, 32<<10)
	for len(taken) < beyondAllBuffers {
		_, _ = source.Read(piece) // it cannot fail
		s.Must(c.SetWriteDeadline(time.Now().Add(50 * time.Millisecond)))
		n, err := c.Write(piece)
		if taken = append(taken, piece[:n]...); err != nil {
			s.expectError(err, os.ErrDeadlineExceeded)
			s.Must(c.SetWriteDeadline(time.Now().Add(rig.Patience)))
			return taken
		}
	}
	s.Fatal("the writer was never slowed")
	return nil
}

func (s *netListenerServer) expectAll(c net.Conn, want []byte) {
	s.Helper()
	if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, want) {
		s.Fatalf("read %d bytes, %v; want the %d that were written", len(got), err, len(want))
	}
}

func TestNetListenerAcceptMayPrecedeTheStart(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerNew(r, server.Config{Workers: 2}, "127.0.0.1:0")
		if got := s.ln.Addr(); got.Network() != "tcp" || got.String() != "127.0.0.1:0" {
			r.Errorf("before the start, the address is %v", got)
		}
		accept := s.beginAccept()
		r.Must(s.start())
		client, served := s.dial(), s.accepted(accept)
		client.send("ping")
		served.expect("ping")
		if served.LocalAddr().String() != s.ln.Addr().String() || served.RemoteAddr().String() != client.LocalAddr().String() {
			r.Errorf("the connection is from %v to %v, want from %v to %v", served.RemoteAddr(), served.LocalAddr(), client.LocalAddr(), s.ln.Addr())
		}
	})
}

func TestNetListenerServesAUnixSocket(t *testing.T) {
	dir := t.TempDir()
	rig.Real(t, func(r *rig.Rig) {
		path := filepath.Join(dir, r.Driver)
		s := netListenerNew(r, server.Config{}, "unix:"+path)
		before := s.ln.Addr()
		r.Must(s.start())
		for _, got := range []net.Addr{before, s.ln.Addr()} {
			if got.Network() != "unix" || got.String() != path {
				r.Errorf("the address is %s %v, want unix %s", got.Network(), got, path)
			}
		}
		client, served := s.pair()
		served.send("bye")
		r.Must(served.Close())
		client.expectLast("bye")
		s.expectError(served.Close(), net.ErrClosed)
	})
}

func TestNetListenerCloseEndsAcceptsAndThePortButNotConnections(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{Workers: 2})
		client, served := s.pair()
		first, second := s.beginAccept(), s.beginAccept()
		r.Must(s.ln.Close())
		s.expectError(rig.Receive(r, first).err, net.ErrClosed)
		s.expectError(rig.Receive(r, second).err, net.ErrClosed)
		s.expectError(s.ln.Close(), net.ErrClosed)
		s.awaitRefusal()
		r.Must(netListenerNew(r, server.Config{}, s.ln.Addr().String()).start())
		client.send("still open")
		served.expect("still open")
	})
}

// A FIN would tell the client that its request was read.
func TestNetListenerCloseResetsWhatWasNotAccepted(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{MaxConnections: 1})
		client := s.dial()
		client.finish("request")
		s.dial()
		r.AwaitLog("at the connection limit") // so the first is on the loop
		r.Must(s.ln.Close())
		s.expectReset(client)
	})
}

func TestNetListenerClosedBeforeTheStartServesNobody(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerNew(r, server.Config{}, "127.0.0.1:0")
		r.Must(s.ln.Close())
		r.Must(s.start())
		s.awaitRefusal()
	})
}

func TestNetListenerAcceptFailsWithTheStart(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		taken := netListenerStart(r, server.Config{}).ln.Addr().String()
		for fault, s := range map[string]*netListenerServer{
			"a port in use": netListenerNew(r, server.Config{}, taken),
			"a bad setting": netListenerNew(r, server.Config{MaxBodyBytes: -1}, "127.0.0.1:0"),
		} {
			accept := s.beginAccept()
			if s.start() == nil {
				r.Fatalf("it started with %s", fault)
			}
			s.expectError(rig.Receive(r, accept).err, net.ErrClosed)
		}
	})
}

func TestNetListenerStopWaitsForItsConnections(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{Workers: 2})
		client, served := s.pair()
		s.drain()
		<-s.srv.Workers()[0].Draining().Done()
		s.awaitRefusal()
		accept := s.beginAccept()
		client.send("late")
		served.expect("late")
		served.send("answer")
		r.Must(served.Close())
		client.expectLast("answer")
		r.Must(s.srv.Wait())
		s.expectError(rig.Receive(r, accept).err, net.ErrClosed)
	})
}

func TestNetListenerStopCutsOffAConnectionThatStaysOpen(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{DrainTimeout: time.Millisecond})
		client, served := s.pair()
		s.drain()
		_, err := served.Read(make([]byte, 1))
		s.expectError(err, cluster.ErrDrainTimeout)
		s.expectError(s.srv.Wait(), cluster.ErrDrainTimeout)
		s.expectReset(client)
		_, err = served.Write([]byte("late"))
		s.expectError(err, cluster.ErrDrainTimeout)
		r.Must(served.Close())
	})
}

func TestNetListenerKeepsToTheConnectionLimit(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{MaxConnections: 1})
		client, served := s.pair()
		accept := s.beginAccept()
		s.dial().send("second")
		r.AwaitLog("at the connection limit")
		client.finish("first")
		s.expectAll(served, []byte("first"))
		if len(accept) > 0 {
			r.Fatal("a second connection was accepted")
		}
		r.Must(served.Close())
		s.accepted(accept).expect("second")
	})
}

func TestNetListenerConnectionHalfClosesEitherWay(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{})
		finishInTurn := func(first, second tcpClient) {
			first.finish("question")
			s.expectAll(second, []byte("question"))
			if _, err := first.Write([]byte("more")); err == nil {
				r.Error("a write followed the half-close")
			}
			second.finish("answer")
			first.expectLast("answer")
		}
		finishInTurn(s.pair())
		client, served := s.pair()
		finishInTurn(served, client)
	})
}

func TestNetListenerConnectionReportsAReset(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{})
		client, served := s.pair()
		r.Reset(client.Client)
		s.expectReset(served)

		client, served = s.pair()
		s.fill(served)
		r.Reset(client.Client)
		if _, err := served.Write(make([]byte, 1<<20)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			r.Errorf("the blocked write gave %v, want a reset", err)
		}
	})
}

func TestNetListenerSlowReaderSlowsTheClient(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{})
		client, served := s.pair()
		sent := s.fill(client)
		r.Must(client.CloseWrite())
		s.expectAll(served, sent)
	})
}

func TestNetListenerSlowClientSlowsTheWriterAndLosesNothing(t *testing.T) {
	for name, end := range map[string]func(rig.Client) error{
		"Close":      rig.Client.Close,
		"CloseWrite": rig.Client.CloseWrite,
		"both":       func(c rig.Client) error { return errors.Join(c.CloseWrite(), c.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				// The hard limit has no room for the last writes on top of full output.
				s := netListenerStart(r, server.Config{Watermarks: backpressure.Watermarks{Low: 1 << 10, High: 4 << 10, Max: 8 << 10}})
				client, served := s.pair()
				sent := s.fill(served)
				r.Must(end(served.Client))
				s.expectAll(client, sent)
			})
		})
	}
}

func TestNetListenerCloseFreesAClientThatWritesBeforeItReads(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := netListenerStart(r, server.Config{})
		client, served := s.pair()
		sent := s.fill(served)
		unread := s.fill(client)
		r.Must(served.Close())
		client.finish(string(unread))
		s.expectAll(client, sent)
	})
}
