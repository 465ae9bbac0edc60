package server_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

const httpChunked = "Transfer-Encoding: chunked"

// httpPayload has no period, so that lost, repeated and swapped bytes all show.
var httpPayload = sync.OnceValue(func() string {
	p := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // it cannot fail
	return string(p)
})

// httpSite is a running server. It has one worker, so that its clients share pooled sessions.
type httpSite struct {
	*rig.Rig
	mux    *server.Mux // takes routes until the first request
	srv    *server.Server
	ln     *cluster.Listener
	cancel context.CancelFunc
}

func httpStart(r *rig.Rig, cfg server.Config, address string, h server.Handler) *httpSite {
	r.Helper()
	cfg.Workers, cfg.Driver, cfg.Logger = 1, reactor.Driver(r.Driver), r.Logger
	ctx, cancel := context.WithCancel(context.Background())
	s := &httpSite{Rig: r, mux: server.NewMux(), srv: server.New(cfg), cancel: cancel}
	s.mux.Handle("/hello", httpHello)
	s.mux.Handle("/echo", httpEcho)
	if h == nil {
		h = s.mux
	}
	s.ln = s.srv.HTTP(address, h)
	r.Must(s.srv.Start(ctx))
	r.Cleanup(func() {
		cancel()
		if err := s.srv.Wait(); err != nil && cfg.DrainTimeout == 0 {
			r.Errorf("the stop was not clean: %v", err)
		}
	})
	return s
}

func httpHello(w *server.Response, _ *server.Request) error { return w.Text(http.StatusOK, "hello") }

func httpEcho(w *server.Response, r *server.Request) error {
	body, err := r.ReadBody()
	if err != nil {
		return err
	}
	return w.Bytes(http.StatusOK, "application/octet-stream", body)
}

// httpEach runs test on every driver.
func httpEach(t *testing.T, cfg server.Config, test func(*httpSite)) {
	t.Helper()
	rig.Each(t, func(r *rig.Rig) { test(httpStart(r, cfg, "127.0.0.1:0", nil)) })
}

// httpVirtual runs test on the simulator alone, where sleeping is exact and free.
func httpVirtual(t *testing.T, cfg server.Config, test func(*httpSite)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) { test(httpStart(r, cfg, "127.0.0.1:0", nil)) })
}

// onLoop runs fn on the worker and waits for it.
func (s *httpSite) onLoop(fn func()) {
	s.Helper()
	done := make(chan struct{})
	s.Must(s.srv.Workers()[0].Loop().Post(func() { defer close(done); fn() }))
	rig.Receive(s, done)
}

// handle adds a route from the loop, which orders it before the requests for the race detector.
func (s *httpSite) handle(pattern string, h server.HandlerFunc) {
	s.Helper()
	s.onLoop(func() { s.mux.Handle(pattern, h) })
}

// drain begins a graceful stop, and returns once the worker knows.
func (s *httpSite) drain() {
	s.Helper()
	s.cancel()
	rig.Receive(s, s.srv.Workers()[0].Draining().Done())
}

func (s *httpSite) equal(what string, got, want any) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %.200q, want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *httpSite) wantErr(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got the error %v, want %v", got, want)
	}
}

func (s *httpSite) wantNoFailureLogged() {
	s.Helper()
	if strings.Contains(s.Logged(), "level=ERROR") {
		s.Fatal("an error was logged")
	}
}

// httpGate holds a handler in an await until the test opens it.
type httpGate struct {
	site    *httpSite
	reached chan struct{}
	opened  *scheduler.Future[bool]
	settle  func(bool, error)
}

func (s *httpSite) gate() *httpGate {
	g := &httpGate{site: s, reached: make(chan struct{}, 16)}
	s.onLoop(func() { g.opened, g.settle = scheduler.NewFuture[bool](s.srv.Workers()[0].Loop().Loop) })
	return g
}

func (g *httpGate) wait(r *server.Request) error {
	g.reached <- struct{}{}
	_, err := g.opened.Await(r.Task())
	return err
}

// before returns h behind the gate.
func (g *httpGate) before(h server.HandlerFunc) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		if err := g.wait(r); err != nil {
			return err
		}
		return h(w, r)
	}
}

func (g *httpGate) awaitHandler() { rig.Receive(g.site, g.reached) }
func (g *httpGate) open()         { g.site.onLoop(func() { g.settle(true, nil) }) }

// httpHead returns the head of an HTTP/1.1 request, such as "GET /".
func httpHead(request string, fields ...string) string {
	return strings.Join(append([]string{request + " HTTP/1.1", "Host: test"}, fields...), "\r\n") + "\r\n\r\n"
}

func httpLength(n int) string { return fmt.Sprint("Content-Length: ", n) }

func httpPost(path, body string) string { return httpHead("POST "+path, httpLength(len(body))) + body }

func httpChunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

// httpWire is a raw connection. Responses are parsed by net/http, as a second opinion.
type httpWire struct {
	rig.Client
	site *httpSite
	in   *bufio.Reader
}

func (s *httpSite) dial(text string) *httpWire {
	s.Helper()
	return s.dialTo(s.ln.Addr()).send(text)
}

func (s *httpSite) dialTo(address net.Addr) *httpWire {
	s.Helper()
	client := s.Dial(address)
	return &httpWire{client, s, bufio.NewReader(client)}
}

func (c *httpWire) send(text string) *httpWire {
	c.site.Helper()
	_, err := io.WriteString(c, text)
	c.site.Must(err)
	return c
}

// httpReply is a response whose body needs no closing.
type httpReply struct {
	*http.Response
	text string
}

// head reads a response up to its body.
func (c *httpWire) head() httpReply {
	c.site.Helper()
	response, err := http.ReadResponse(c.in, nil) //nolint:bodyclose // the connection is closed instead
	c.site.Must(err)
	return httpReply{Response: response}
}

func (c *httpWire) reply() httpReply {
	c.site.Helper()
	return c.site.finish(c.head())
}

func (s *httpSite) finish(reply httpReply) httpReply {
	s.Helper()
	body, err := io.ReadAll(reply.Body)
	s.Must(err)
	reply.text = string(body)
	return reply
}

func (c *httpWire) want(status int, body string) httpReply {
	c.site.Helper()
	reply := c.reply()
	c.site.equal("status", reply.StatusCode, status)
	c.site.equal("body", reply.text, body)
	return reply
}

// wantLast expects a response that announces the close, and then the close.
func (c *httpWire) wantLast(status int) httpReply {
	c.site.Helper()
	reply := c.reply()
	c.site.equal("status", reply.StatusCode, status)
	c.site.equal("Connection: close", reply.Close, true)
	c.wantEOF()
	return reply
}

// rest returns everything up to the server's FIN.
func (c *httpWire) rest() string {
	c.site.Helper()
	rest, err := io.ReadAll(c.in)
	c.site.Must(err)
	return string(rest)
}

func (c *httpWire) wantEOF() {
	c.site.Helper()
	c.site.equal("before the close", c.rest(), "")
	c.Close()
}

// wantAlive shows that the connection is open, and in step.
func (c *httpWire) wantAlive() {
	c.site.Helper()
	c.send(httpHead("GET /hello")).want(http.StatusOK, "hello")
}

// rawHead returns the next head as it was sent, less its Date.
func (c *httpWire) rawHead() (head string) {
	c.site.Helper()
	for line := ""; line != "\r\n"; {
		var err error
		line, err = c.in.ReadString('\n')
		if c.site.Must(err); !strings.HasPrefix(line, "Date: ") {
			head += line
		}
	}
	return head
}

func (s *httpSite) wantNext(from io.Reader, want string) {
	s.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	s.Must(err)
	s.equal("next bytes", string(got), want)
}

// client returns net/http's client. Whatever the URL's host, it reaches this site.
func (s *httpSite) client() *http.Client {
	transport := &http.Transport{
		DialContext:           func(context.Context, string, string) (net.Conn, error) { return s.Connect(s.ln.Addr()) },
		ExpectContinueTimeout: rig.Patience,
	}
	s.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: rig.Patience}
}

func (s *httpSite) request(method, path string, body io.Reader) *http.Request {
	s.Helper()
	request, err := http.NewRequest(method, "http://test"+path, body)
	s.Must(err)
	return request
}

func (s *httpSite) do(client *http.Client, request *http.Request) httpReply {
	s.Helper()
	response, err := client.Do(request)
	s.Must(err)
	defer response.Body.Close()
	return s.finish(httpReply{Response: response})
}
