package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

// gateway is a server with a proxy as its handler, and a client of it.
type gateway struct {
	*rig.Rig
	proxy  *proxy.Proxy
	addr   net.Addr
	client *http.Client
	drain  func()
	wait   func() error
}

func start(r *rig.Rig, serverCfg server.Config, cfg proxy.Config, middleware ...server.Middleware) *gateway {
	r.Helper()
	p, err := proxy.New(cfg)
	r.Must(err)
	handler := server.HandlerFunc(p.Serve)
	for _, wrap := range middleware {
		handler = wrap(handler)
	}
	serverCfg.Workers, serverCfg.Driver, serverCfg.Logger, serverCfg.CleartextHTTP2, serverCfg.Debug = 1, reactor.Driver(r.Driver), r.Logger, true, true
	srv := server.New(serverCfg)
	ln := srv.HTTP("127.0.0.1:0", handler)
	ctx, drain := context.WithCancel(context.Background())
	r.Must(srv.Start(ctx))
	g := &gateway{Rig: r, proxy: p, addr: ln.Addr(), drain: drain, wait: sync.OnceValue(srv.Wait)}
	r.Cleanup(func() {
		drain()
		if err := g.wait(); err != nil || strings.Contains(r.Logged(), "panic") {
			r.Error("it stopped with", err)
		}
	})
	g.speak("HTTP/1.1")
	return g
}

func (g *gateway) speak(proto string) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return g.Connect(g.addr) },
		Protocols:   new(http.Protocols), DisableCompression: true, ExpectContinueTimeout: rig.Patience,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
	}
	transport.Protocols.SetHTTP1(proto == "HTTP/1.1")
	transport.Protocols.SetUnencryptedHTTP2(proto != "HTTP/1.1")
	g.Cleanup(transport.CloseIdleConnections)
	g.client = &http.Client{Transport: transport}
}

func virtual(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), sim.Faults{Short: 0.3}, test)
}

// eachVersion runs test with both versions of HTTP on each side.
func eachVersion(t *testing.T, on func(*testing.T, func(*rig.Rig)), cfg proxy.Config, h http.HandlerFunc, test func(*gateway)) {
	for _, front := range []string{"HTTP/1.1", "HTTP/2.0"} {
		for _, back := range []string{"http", "h2c"} {
			t.Run(front+" to "+back, func(t *testing.T) {
				on(t, func(r *rig.Rig) {
					cfg.Upstreams = []string{back + "://" + origin.HTTP(r, nil, h).Address}
					g := start(r, server.Config{}, cfg)
					g.speak(front)
					test(g)
				})
			})
		}
	}
}

func (g *gateway) request(method, path string, body io.Reader) *http.Request {
	request, err := http.NewRequest(method, "http://front.test"+path, body)
	g.Must(err)
	return request
}

// reply is a response whose body is closed at the end of the test.
type reply struct{ *http.Response }

func (g *gateway) open(request *http.Request) reply {
	g.Helper()
	response, err := g.client.Do(request)
	g.Must(err)
	g.Cleanup(func() { response.Body.Close() })
	return reply{response}
}

// text returns the status and the body, followed by "(cut)" if that broke off.
func (r reply) text() string {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		body = append(body, "(cut)"...)
	}
	return strings.TrimSpace(fmt.Sprint(r.StatusCode, " ", string(body)))
}

func (g *gateway) get(path string) string {
	g.Helper()
	return g.open(g.request("GET", path, nil)).text()
}

// raw sends a head as it is, and returns the reply's and what follows it.
func (g *gateway) raw(head string) (reply, rig.Client, *bufio.Reader) {
	g.Helper()
	conn := g.Dial(g.addr)
	_, err := io.WriteString(conn, strings.ReplaceAll(head+"\n\n", "\n", "\r\n"))
	g.Must(err)
	in := bufio.NewReader(conn)
	response, err := http.ReadResponse(in, nil) //nolint:bodyclose // the connection closes with the test
	g.Must(err)
	return reply{response}, conn, in
}

func (g *gateway) equal(what string, got, want any) {
	g.Helper()
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		g.Errorf("%s: got %.300q, want %.300q", what, got, want)
	}
}

func (g *gateway) wantNext(from io.Reader, want string) {
	g.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	g.Must(err)
	g.equal("what came next", string(got), want)
}

var payload = strings.Repeat("0123456789abcdefghijklmnopqrstuvwxyz-", 30_000)
