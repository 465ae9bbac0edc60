package interop_test

import (
	"net"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

// The suite asks most of its first connection, so Rota's end takes each place.
func TestNetListenerConnectionsPassNettest(t *testing.T) {
	t.Parallel()
	rig.Real(t, func(r *rig.Rig) {
		srv := server.New(server.Config{Workers: 2, Driver: reactor.Driver(r.Driver), Logger: r.Logger})
		ln := srv.NetListener(servertest.AnyPort)
		servertest.Start(r.T, srv)

		r.Run("first", func(t *testing.T) {
			nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) { return connectedPair(ln) })
		})
		r.Run("second", func(t *testing.T) {
			nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
				c2, c1, stop, err = connectedPair(ln)
				return c1, c2, stop, err
			})
		})
	})
}

func connectedPair(ln net.Listener) (accepted, dialled net.Conn, stop func(), err error) {
	if dialled, err = net.Dial("tcp", ln.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	if accepted, err = ln.Accept(); err != nil {
		dialled.Close()
		return nil, nil, nil, err
	}
	return accepted, dialled, func() { accepted.Close(); dialled.Close() }, nil
}
