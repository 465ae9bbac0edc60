package gnetcompat_test

import (
	"context"
	"crypto/tls"
	"io"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/gnetcompat"
)

func TestHandlerSeesPlainTextOverTLS(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		cert, h := certs.New(r, "test"), hooks{traffic: asyncEcho}.recording()
		adapter := gnetcompat.New(h, gnetcompat.Config{})
		srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(r.Driver), Logger: r.Logger})
		ln := srv.TLS("127.0.0.1:0", adapter.Service(), cert.Server())
		ctx, stop := context.WithCancel(r.Context())
		result := make(chan error, 1)
		go func() { result <- adapter.Run(ctx, srv) }()
		r.Eventually("the port is bound", func() bool { return ln.Addr() != nil })

		c, text := client{Client: tls.Client(r.Dial(ln.Addr()), cert.Client()), r: r}, strings.Repeat("plain text ", 100_000)
		r.Must(c.Client.(*tls.Conn).Handshake())
		poured := c.pour(text)
		c.expectLast(text)
		r.Must(rig.Receive(r, poured))
		expectIs(r, rig.Receive(r, h.reasons), io.EOF)
		stop()
		r.Must(rig.Receive(r, result))
	})
}
