package gnetcompat_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/gnetcompat"
)

func expectEchoAt(r *rig.Rig, network, address string) {
	r.Helper()
	conn, err := net.Dial(network, address)
	r.Must(err)
	defer conn.Close()
	r.Must(conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = io.WriteString(conn, "hello")
	r.Must(err)
	peer{conn, r}.expect("hello")
}

// isFree reports whether address can be bound, and so is not served there.
func isFree(network, address string) bool {
	var socket io.Closer
	var err error
	if network == "udp" {
		socket, err = net.ListenPacket(network, address)
	} else {
		socket, err = net.Listen(network, address)
	}
	return err == nil && socket.Close() == nil
}

func TestGnetsAddressesServeTheSameFamilies(t *testing.T) {
	const v4, v6 = "127.0.0.1", "::1"
	hasIPv6 := isFree("tcp", "[::1]:0")
	for form, hosts := range map[string]struct{ served, unserved string }{
		"://:0": {v4 + " " + v6, ""}, "4://:0": {v4, v6}, "6://:0": {v6, v4},
		"://0.0.0.0:0": {v4, v6}, "://[::]:0": {v6, v4}, "://localhost:0": {v4, v6}, "6://[::1]:0": {v6, v4},
	} {
		for _, network := range []string{"tcp", "udp"} {
			check := func(s *running) {
				_, port, _ := net.SplitHostPort(s.addr.String())
				for host := range strings.FieldsSeq(hosts.served) {
					expectEchoAt(s.Rig, network, net.JoinHostPort(host, port))
				}
				if hosts.unserved != "" { // another test's client may have that port for a moment
					s.Eventually("the other family is not served", func() bool { return isFree(network, net.JoinHostPort(hosts.unserved, port)) })
				}
			}
			t.Run(network+form, func(t *testing.T) {
				if !hasIPv6 {
					t.Skip("this machine has no IPv6")
				}
				t.Run("gnet", func(t *testing.T) { check(serveOnGnet(t, network+form, hooks{traffic: echo})) })
				rig.Real(t, func(r *rig.Rig) { check(serveAt(r, network+form, gnetcompat.Config{}, hooks{traffic: echo})) })
			})
		}
	}
}

func TestGnetsUnixAddressesAndCapitals(t *testing.T) {
	t.Chdir(t.TempDir())
	rig.Real(t, func(r *rig.Rig) {
		for _, address := range []string{"unix://echo.sock", "unix://./other.sock", "TCP://127.0.0.1:0", "UDP://127.0.0.1:0"} {
			s := serveAt(r, address, gnetcompat.Config{}, hooks{traffic: echo})
			expectEchoAt(r, s.addr.Network(), s.addr.String())
			s.end()
		}
	})
}

func TestBadAddressFailsTheRun(t *testing.T) {
	for address, want := range map[string]string{
		"tcp://": "bad address", "udp://": "bad address", "unix://": "path is missing", "sctp://:9000": "bad address",
		"udp5://:9000": "bad address", "tcp://:0/path": "bad address", "udp://localhost": "bad address", "tcp4://[::1]:0": "address",
	} {
		adapter, srv := gnetcompat.New(new(hooks), gnetcompat.Config{}), server.New(server.Config{Workers: 1})
		adapter.Listen(srv, address)
		if err := adapter.Run(t.Context(), srv); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", address, err, want)
		}
	}
}
