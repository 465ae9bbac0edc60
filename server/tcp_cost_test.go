//go:build !race

// Under the race detector sync.Pool drops things at random, so allocations cannot be counted.

package server_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

func TestTCPEchoOnEpollAllocatesNothing(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver != string(reactor.Epoll) {
			r.Skip("only epoll promises this")
		}
		for _, framing := range []server.Framing{nil, server.Lines{}, server.Delimited{Delimiter: "\x00\n"}, server.LengthPrefixed{}} {
			var client io.ReadWriter = tcpStart(r, server.Config{}, tcpHandler{Framing: framing, IdleTimeout: time.Hour, Frame: tcpEcho}).dial()
			for _, size := range []int{64, 10 << 10} {
				var err error
				message := []byte(strings.Repeat("x", size))
				if framing != nil {
					message, err = framing.Append(nil, message)
					r.Must(err)
				}
				allocs := testing.AllocsPerRun(200, func() {
					if _, err = client.Write(message); err == nil {
						_, err = io.ReadFull(client, message)
					}
					if err != nil {
						r.Fatal(err)
					}
				})
				if allocs > 0 {
					r.Errorf("with %T, an echo of %d bytes allocates %v times", framing, size, allocs)
				}
			}
		}
	})
}
