package server_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

const (
	proxyLoopback = "127.0.0.1, ::1" // the simulator's clients come from ::1
	proxyHeader   = "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"
	proxyRelayed  = "192.0.2.1:1 192.0.2.1/32 192.0.2.2:2"
)

// proxySite tells each client its remote address, key and local address. It has listeners that expect the PROXY protocol too.
type proxySite struct {
	*tlsSite
	relayedHTTP, relayedHTTPS, relayedTCP *cluster.Listener
}

func proxyStart(r *rig.Rig, trusted ...string) *proxySite {
	s := new(proxySite)
	lines := tcpEchoLines()
	lines.Open = func(c *tcpConn) error {
		return tcpEcho(c, fmt.Append(nil, c.RemoteAddr(), c.ClientKey(), c.LocalAddr(), c.TLS() != nil))
	}
	upgrade, err := server.NewProtocol("echo/1", lines)
	r.Must(err)
	s.tlsSite = tlsStart(r, server.Config{TrustedProxies: trusted}, func(site *tlsSite, secure *tls.Config) {
		site.mux.Handle("/loop", func(w *server.Response, r *server.Request) error {
			return w.Text(http.StatusOK, fmt.Sprint(r.RemoteAddr(), r.ClientKey(), r.LocalAddr()))
		})
		site.mux.Handle("/guest-1", func(w *server.Response, r *server.Request) error { return upgrade.Switch(w, r, tcpState{}) })
		site.mux.Mount("/std", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.RemoteAddr+" ", server.ClientKey(r), r.Context().Value(http.LocalAddrContextKey))
		}))
		site.mux.Mount("/hijack", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprint(conn, conn.RemoteAddr())
				conn.Close()
			}
		}))
		const anyPort = "127.0.0.1:0"
		s.relayedHTTP, s.relayedHTTPS = site.srv.HTTP(anyPort, site.mux), site.srv.HTTPS(anyPort, site.mux, secure)
		s.relayedTCP = site.srv.TCP(anyPort, lines)
		for _, ln := range []*cluster.Listener{s.relayedHTTP, s.relayedHTTPS, s.relayedTCP} {
			ln.SetProxyProtocol(proxyLoopback)
		}
	})
	return s
}

// headerFirst sends its prefix in one piece with the first write.
type headerFirst struct {
	rig.Client
	prefix string
}

func (c *headerFirst) Write(p []byte) (int, error) {
	_, err := io.WriteString(c.Client, c.prefix+string(p))
	c.prefix = ""
	return len(p), err
}

func (s *proxySite) relayedTLS(prefix string) *tls.Conn {
	return tls.Client(&headerFirst{s.Dial(s.relayedHTTPS.Addr()), prefix}, s.cert.Client())
}

// relayedHTTP2 returns a client that begins each connection with the header.
func (s *proxySite) relayedHTTP2() *http.Client {
	client := s.clientFor(nil, s.cert.Client())
	client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
		conn, err := s.Connect(s.relayedHTTPS.Addr())
		return &headerFirst{conn, proxyHeader}, err
	}
	return client
}

func (s *proxySite) askHTTP2(client *http.Client, path string, forwardedFor ...string) string {
	s.Helper()
	request := s.request(http.MethodGet, path, nil)
	request.URL.Scheme, request.Header["X-Forwarded-For"] = "https", forwardedFor
	reply := s.do(client, request)
	s.equal("protocol", reply.Proto, "HTTP/2.0")
	return reply.text
}

func TestProxyProtocolReachesEveryKindOfHandler(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := proxyStart(r)
		for _, path := range []string{"/loop", "/std"} {
			s.dialTo(s.relayedHTTP.Addr()).send(proxyHeader+httpHead("GET "+path)).want(http.StatusOK, proxyRelayed)
			s.wire(s.relayedTLS(proxyHeader)).send(httpHead("GET "+path)).want(http.StatusOK, proxyRelayed)
			s.equal("HTTP/2", s.askHTTP2(s.relayedHTTP2(), path), proxyRelayed)
		}
		s.wantNext(s.dialTo(s.relayedTCP.Addr()).send(proxyHeader+"early\n").in, proxyRelayed+" false\nearly\n")
		s.wantNext(s.dialTo(s.relayedTCP.Addr()).send(proxyHeader).in, proxyRelayed+" false\n") // the server speaks first
	})
}

func TestStopReachesTheHandshakeThatFollowsALateProxyHeader(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := proxyStart(r)
		silent, late := s.dialTo(s.relayedHTTPS.Addr()), s.wire(s.relayedTLS(proxyHeader))
		time.Sleep(time.Second)
		s.drain()
		start := time.Now()
		time.Sleep(100 * time.Millisecond)
		silent.send(proxyHeader)
		s.equal("the answer", late.send(httpHead("GET /loop")).wantLast(http.StatusOK).text, proxyRelayed)
		silent.wantEOF()
		s.equal("the wait", time.Since(start).Round(time.Second), time.Second)
	})
}

func forwardedHead(path string, forwardedFor ...string) string {
	var fields []string
	for _, value := range forwardedFor {
		fields = append(fields, "x-forwarded-FOR: "+value)
	}
	return httpHead("GET "+path, fields...)
}

func TestForwardedForNamesTheClientOfEachRequest(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := proxyStart(r, "192.0.2.1", "10.0.0.0/8") // the first is the peer, by the PROXY header
		http1, http2 := s.dialTo(s.relayedHTTP.Addr()).send(proxyHeader), s.relayedHTTP2()
		for _, test := range []struct {
			fields []string
			want   string
		}{
			{[]string{"198.51.100.1"}, "198.51.100.1:0 198.51.100.1/32 192.0.2.2:2"},
			{nil, proxyRelayed},
			{[]string{"198.51.100.1", "203.0.113.1, [2001:db8::1]:9", "10.0.0.1"}, "[2001:db8::1]:9 2001:db8::/64 192.0.2.2:2"},
			{[]string{"198.51.100.1", "unknown"}, proxyRelayed},
		} {
			for _, path := range []string{"/loop", "/std"} {
				http1.send(forwardedHead(path, test.fields...)).want(http.StatusOK, test.want)
				s.equal("HTTP/2", s.askHTTP2(http2, path, test.fields...), test.want)
			}
		}
	})
}

func TestForwardedForFromAnyoneElseIsIgnored(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		// The socket's own peer is trusted, but the client that it relays is not.
		for _, s := range []*proxySite{proxyStart(r), proxyStart(r, proxyLoopback)} {
			for _, path := range []string{"/loop", "/std"} {
				s.dialTo(s.relayedHTTP.Addr()).send(proxyHeader+forwardedHead(path, "198.51.100.1")).want(http.StatusOK, proxyRelayed)
				s.equal("HTTP/2", s.askHTTP2(s.relayedHTTP2(), path, "198.51.100.1"), proxyRelayed)
			}
		}
	})
}

func TestUpgradedConnectionKeepsItsForwardedClient(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := proxyStart(r, proxyLoopback, "192.0.2.1")
		for c, rest := range map[*httpWire]string{
			s.dialTo(s.plain.Addr()):          fmt.Sprint(s.plain.Addr(), false),
			s.wire(s.relayedTLS(proxyHeader)): "192.0.2.2:2 true",
		} {
			c.send(protocolRequest("X-Forwarded-For: 198.51.100.1") + "early\n").rawHead()
			s.wantNext(c.in, "198.51.100.1:0 198.51.100.1/32 "+rest+"\nearly\n")
		}
		s.equal("hijacked", s.secure().send(forwardedHead("/hijack", "198.51.100.1")).rest(), "198.51.100.1:0")
	})
}

func TestBadTrustedProxyFailsTheStart(t *testing.T) {
	srv := server.New(server.Config{TrustedProxies: []string{"10.0.0.1, proxy.test"}})
	srv.HTTP("127.0.0.1:0", server.NewMux())
	if err := srv.Start(t.Context()); err == nil || !strings.Contains(err.Error(), `TrustedProxies: "proxy.test"`) {
		t.Errorf("got %v", err)
	}
}
