//go:build unix

package server_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

const haproxyConfig = `global
  maxconn 16
  nbthread 1
listen front
  bind fd@3
  timeout connect 1m
  timeout client 1m
  timeout server 1m
  %s
  server rota %s %s
`

// haproxyStart returns an address that can be dialled at once, as its socket is made here.
func haproxyStart(r *rig.Rig, mode string, to net.Addr, options string) net.Addr {
	r.Helper()
	config := filepath.Join(r.TempDir(), "haproxy.cfg")
	r.Must(os.WriteFile(config, fmt.Appendf(nil, haproxyConfig, mode, to, options), 0o600))
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	r.Must(err)
	defer ln.Close()
	socket, err := ln.File()
	r.Must(err)
	defer socket.Close()
	cmd := exec.CommandContext(r.Context(), rig.Program(r, "haproxy"), "-db", "-f", config)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{socket}, r.Output()
	r.Must(cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() }) // the test's end has killed it
	return ln.Addr()
}

func TestBehindHAProxy(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		s := proxyStart(r, proxyLoopback)
		for _, version := range []string{"send-proxy", "send-proxy-v2"} {
			plain := s.dialTo(haproxyStart(r, "mode tcp", s.relayedHTTP.Addr(), version))
			secure := s.wire(tls.Client(s.Dial(haproxyStart(r, "mode tcp", s.relayedHTTPS.Addr(), version)), s.cert.Client()))
			for _, c := range []*httpWire{plain, secure} {
				c.send(httpHead("GET /loop")).want(http.StatusOK, fmt.Sprintf("%v 127.0.0.1/32 %v", c.LocalAddr(), c.RemoteAddr()))
			}
		}

		// This HAProxy takes its client from a header, so that the client is not trusted as it is.
		front := haproxyStart(r, "mode http\n  option forwardfor\n  tcp-request connection expect-proxy layer4", s.plain.Addr(), "")
		s.dialTo(front).send(proxyHeader+forwardedHead("/std", "198.51.100.1")).
			want(http.StatusOK, fmt.Sprint("192.0.2.1:0 192.0.2.1/32 ", s.plain.Addr()))
	})
}
