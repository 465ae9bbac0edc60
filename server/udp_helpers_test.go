package server_test

import (
	"context"
	"net"
	"strconv"
	"sync"

	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// udpServer is a running server with one UDP listener.
type udpServer struct {
	*rig.Rig
	*server.Server
	addr   *net.UDPAddr
	before metrics.UDP // an earlier test may have had the same address
	drain  func()
	wait   func() error
}

// udpStart serves h on one worker, unless cfg says otherwise.
func udpStart(r *rig.Rig, cfg server.Config, address string, h server.UDPHandler) *udpServer {
	r.Helper()
	cfg.Driver, cfg.Logger, cfg.Workers = reactor.Driver(r.Driver), r.Logger, max(cfg.Workers, 1)
	srv := server.New(cfg)
	ln := srv.UDP(address, h)
	ctx, cancel := context.WithCancel(context.Background())
	s := &udpServer{Rig: r, Server: srv, drain: cancel, wait: sync.OnceValue(srv.Wait)}
	r.Must(srv.Start(ctx))
	r.Cleanup(func() { _ = s.stop() })
	s.addr = ln.Addr().(*net.UDPAddr)
	s.before = metrics.UDPSockets()[s.addr.String()]
	return s
}

func udpServe(r *rig.Rig, handle func(server.UDPPeer, []byte) error) *udpServer {
	r.Helper()
	return udpStart(r, server.Config{}, "127.0.0.1:0", server.UDPHandler{Datagram: handle})
}

func udpEcho(p server.UDPPeer, data []byte) error { return p.Write(data) }

func (s *udpServer) stop() error {
	s.drain()
	return s.wait()
}

func (s *udpServer) counts() metrics.UDP {
	now := metrics.UDPSockets()[s.addr.String()]
	now.Received, now.Sent, now.Failed = now.Received-s.before.Received, now.Sent-s.before.Sent, now.Failed-s.before.Failed
	for reason, n := range s.before.Dropped {
		now.Dropped[reason] -= n
	}
	return now
}

func (s *udpServer) awaitReceived(n int64) {
	s.Helper()
	s.Eventually("the datagrams were read", func() bool { return s.counts().Received >= n })
}

type udpClient struct {
	*rig.Rig
	net.Conn
	buf []byte
}

func udpDial(r *rig.Rig, to net.Addr) *udpClient {
	r.Helper()
	return &udpClient{r, r.DialUDP(to), make([]byte, 1<<16)}
}

func (s *udpServer) dial() *udpClient { return udpDial(s.Rig, s.addr) }

func (c *udpClient) send(datagrams ...string) {
	c.Helper()
	for _, d := range datagrams {
		_, err := c.Write([]byte(d))
		c.Must(err)
	}
}

func (c *udpClient) next() string {
	c.Helper()
	n, err := c.Read(c.buf)
	c.Must(err)
	return string(c.buf[:n])
}

func (c *udpClient) expect(datagrams ...string) {
	c.Helper()
	for _, want := range datagrams {
		if got := c.next(); got != want {
			c.Fatalf("got %d bytes, %.40q; want %d, %.40q", len(got), got, len(want), want)
		}
	}
}

func (c *udpClient) echo(datagrams ...string) {
	c.Helper()
	c.send(datagrams...)
	c.expect(datagrams...)
}

func udpNumbers(n int) (all []string) {
	for i := range n {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

// udpGate is an echo whose handlers await its opening if their datagram begins with "wait".
type udpGate chan struct{}

func (g udpGate) echo(p server.UDPPeer, data []byte) error {
	if len(data) >= 4 && string(data[:4]) == "wait" {
		if err := g.await(p.Task()); err != nil {
			return err
		}
	}
	return p.Write(data)
}

func (g udpGate) await(t *scheduler.Task) error {
	return t.Offload(func(ctx context.Context) error {
		select {
		case <-g:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
