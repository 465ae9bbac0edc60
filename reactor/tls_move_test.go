package reactor_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// hopper echoes over TLS. After each read it exports its connection, if it can, and imports it again.
type hopper struct {
	reactor.Funcs
	rig    *rig.Rig
	loop   *reactor.Loop
	hops   int
	states chan *tls.ConnectionState // at each close in order
}

func (h *hopper) OnEnd(c *reactor.Conn) {
	h.states <- c.TLS()
	c.Close()
}

func (h *hopper) OnData(c *reactor.Conn, p []byte) {
	sockets := seam.Open(h.loop)
	_, _ = c.Write(p)
	if !sockets.CanExport(c) {
		return
	}
	sockets.Detach(c, func(d driver.Detached) {
		plain, state, err := sockets.ExportTLS(d.Socket)
		h.rig.Must(err)
		socket, err := sockets.ImportTLS(plain, state)
		h.rig.Must(err)
		if strings.Trim(string(state), "\x00") != "" {
			h.rig.Error("the keys were left in the bytes that carried them")
		}
		h.hops++
		sockets.Admitter(0, func() {})(socket, func(*reactor.Conn) reactor.Handler { return h })
	})
}

func TestTLSConnectionGoesOnFromItsExportedState(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS13, tls.VersionTLS12} {
		rig.Each(t, func(r *rig.Rig) {
			loop, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver), Logger: r.Logger})
			r.Must(err)
			cert, h := certs.New(r, "test"), &hopper{rig: r, loop: loop, states: make(chan *tls.ConnectionState, 1)}
			cfg, clientCfg := cert.Server(), cert.Client()
			cfg.ClientAuth, cfg.ClientCAs, cfg.NextProtos, cfg.MaxVersion = tls.RequireAndVerifyClientCert, cert.Pool, []string{"echo"}, version
			clientCfg.Certificates, clientCfg.NextProtos, clientCfg.ClientSessionCache = cfg.Certificates, cfg.NextProtos, tls.NewLRUClientSessionCache(1)
			seam.Open(loop).LetTLSMove(cfg)
			ln, err := loop.Listen("127.0.0.1:0", func(c *reactor.Conn) reactor.Handler {
				return c.AcceptTLS(cfg, func(*reactor.Conn) reactor.Handler { return h })
			})
			r.Must(err)
			ctx, stop := context.WithCancel(context.Background())
			ended := make(chan error)
			go func() { ended <- loop.Run(ctx) }()

			text := strings.Repeat("0123456789", 10_000)
			for _, resumed := range []bool{false, true} {
				client := tls.Client(r.Dial(ln.Addr()), clientCfg)
				go func() {
					_, _ = io.WriteString(client, text) // right behind its Finished
					_ = client.CloseWrite()
				}()
				if got, err := io.ReadAll(client); string(got) != text || err != nil {
					r.Errorf("%d bytes came back: %v", len(got), err)
				}
				state := rig.Receive(r, h.states)
				_, exporterErr := state.ExportKeyingMaterial("label", nil, 1)
				got := fmt.Sprintln(state.Version, state.CipherSuite, state.DidResume, state.NegotiatedProtocol, state.ServerName, state.VerifiedChains[0][0].Equal(state.PeerCertificates[0]), exporterErr != nil)
				if want := fmt.Sprintln(version, client.ConnectionState().CipherSuite, resumed, "echo test", true, version == tls.VersionTLS13); got != want {
					r.Errorf("its state is %s, want %s", got, want)
				}
			}
			stop()
			if err := <-ended; !errors.Is(err, context.Canceled) {
				r.Error(err)
			}
			if h.hops > 0 != (version == tls.VersionTLS13) {
				r.Errorf("version %x made %d moves", version, h.hops)
			}
		})
	}
}

// A worker takes back a connection that no other has room for, and offers it again, so it can move many times in a few seconds.
func TestTLSConnectionKeepsItsOutputThroughManyMovesWhileItsPeerIsNotReading(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		loop, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver), Logger: r.Logger})
		r.Must(err)
		cert, sockets, settled := certs.New(r, "test"), seam.Open(loop), make(chan struct{})
		cfg, text := cert.Server(), strings.Repeat("0123456789", 100_000)
		sockets.LetTLSMove(cfg)
		var serve func(unsent []byte, moves int) func(*reactor.Conn) reactor.Handler
		serve = func(unsent []byte, moves int) func(*reactor.Conn) reactor.Handler {
			return func(c *reactor.Conn) reactor.Handler {
				_, _ = sockets.Queue(c, unsent)
				loop.SetTimeout(0, func() {
					moving := moves > 0 && sockets.DetachWithOutput(c, func(d driver.Detached) {
						sockets.Admitter(0, func() {})(d.Socket, serve(d.Unsent, moves-1))
					})
					if !moving {
						close(settled)
					}
				})
				return reactor.Funcs{}
			}
		}
		ln, err := loop.Listen("127.0.0.1:0", func(c *reactor.Conn) reactor.Handler {
			r.Must(c.SetWriteBuffer(64 << 10))
			return c.AcceptTLS(cfg, serve([]byte(text), 30))
		})
		r.Must(err)
		ctx, stop := context.WithCancel(context.Background())
		ended := make(chan error)
		go func() { ended <- loop.Run(ctx) }()

		client, got := tls.Client(r.Dial(ln.Addr()), cert.Client()), make([]byte, len(text))
		r.Must(client.Handshake())
		rig.Receive(r, settled)
		if n, err := io.ReadFull(client, got); string(got) != text {
			r.Errorf("%d of %d bytes came: %v", n, len(text), err)
		}
		stop()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			r.Error(err)
		}
	})
}
