package server_test

import (
	"net"
	"strings"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

func httpWantStartError(t *testing.T, cfg server.Config, address string, h server.Handler, names ...string) {
	t.Helper()
	srv := server.New(cfg)
	srv.HTTP(address, h)
	err := srv.Start(t.Context())
	for _, name := range names {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("got the error %v, want one that names %s", err, name)
		}
	}
}

func TestBadHTTPAddressOrHandlerIsNamed(t *testing.T) {
	for _, address := range []string{"localhost", "127.0.0.1:99999", "http://127.0.0.1:0", "unix:"} {
		httpWantStartError(t, server.Config{}, address, server.NewMux(), address)
	}
	httpWantStartError(t, server.Config{}, "127.0.0.1:0", nil, "127.0.0.1:0", "no handler")
	if err := server.New(server.Config{}).Run(t.Context()); err == nil || !strings.Contains(err.Error(), "no listeners") {
		t.Errorf("a server with no listeners gave %v", err)
	}
}

func TestHTTPPortInUseIsNamed(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		taken := httpStart(r, server.Config{}, "127.0.0.1:0", nil).ln.Addr().String()
		httpWantStartError(r.T, server.Config{Driver: reactor.Driver(r.Driver)}, taken, server.NewMux(), taken)
	})
}

func TestSenselessSettingIsNamed(t *testing.T) {
	for name, cfg := range map[string]server.Config{
		"Workers": {Workers: -1}, "steam": {Driver: "steam"}, "MaxConnections": {MaxConnections: -1},
		"WriteTimeout": {WriteTimeout: -1}, "DrainTimeout": {DrainTimeout: -1},
		"MaxRequestLine": {MaxRequestLine: -1}, "MaxHeaderBytes": {MaxHeaderBytes: -1}, "MaxHeaderCount": {MaxHeaderCount: -1},
		"MaxBodyBytes": {MaxBodyBytes: -1}, "HeaderTimeout": {HeaderTimeout: -1}, "BodyTimeout": {BodyTimeout: -1},
		"MinBodyRate": {MinBodyRate: -1}, "IdleTimeout": {IdleTimeout: -1},
		"LingerTimeout": {LingerTimeout: -1}, "DialTimeout": {DialTimeout: -1}, "MaxPosted": {MaxPosted: -1}, "Watermarks.Low": {Watermarks: backpressure.Watermarks{Low: 1 << 20}},
	} {
		httpWantStartError(t, cfg, "127.0.0.1:0", server.NewMux(), name)
	}
}

func TestPortZeroWithoutAHostServesHTTPOnIPv4AndIPv6(t *testing.T) {
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("this system has no IPv6 loopback:", err)
	}
	probe.Close()
	rig.Real(t, func(r *rig.Rig) {
		s := httpStart(r, server.Config{}, ":0", nil)
		for _, ip := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
			s.dialTo(&net.TCPAddr{IP: ip, Port: s.ln.Addr().(*net.TCPAddr).Port}).wantAlive()
		}
	})
}
