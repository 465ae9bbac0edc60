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
