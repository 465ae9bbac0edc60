package websocket_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"go.uber.org/goleak"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func TestMain(m *testing.M) {
	socket := os.Getenv(controlVariable)
	if socket == "" {
		goleak.VerifyTestMain(m)
	} else if err := countMessages(socket); err != nil {
		log.Fatal(err)
	}
}

type (
	handler = websocket.Handler[string]
	conn    = websocket.Conn[string]
)

func echo(c *conn, m websocket.Message) error {
	_, err := c.Send(m)
	return err
}

func say(c *conn, text string) error { return echo(c, websocket.Message{Data: []byte(text)}) }

// setup is what a test varies. The handler echoes unless it has functions of its own.
type setup struct {
	handler
	config server.Config
	wrap   func(server.HandlerFunc) server.Handler
	secure bool
	silent bool // the handler has no Close
}

// site is a running server with one worker.
type site struct {
	*rig.Rig
	addr    net.Addr
	tls     *tls.Config
	reasons chan error // what Close was given
	drain   func()
	wait    func() error
}

func (u setup) start(r *rig.Rig) *site {
	r.Helper()
	s := &site{Rig: r, reasons: make(chan error, 1024)}
	if u.Open == nil && u.Message == nil {
		u.Message = echo
	}
	if !u.silent {
		u.Close = func(_ *conn, reason error) { s.reasons <- reason }
	}
	upgrade, err := websocket.New(u.handler)
	r.Must(err)
	var h server.Handler = upgrade
	if u.wrap != nil {
		h = u.wrap(upgrade)
	}
	u.config.Workers, u.config.Driver, u.config.Logger = max(u.config.Workers, 1), reactor.Driver(r.Driver), r.Logger
	srv := server.New(u.config)
	listen := srv.HTTP
	if u.secure {
		cert := certs.New(r, "test")
		s.tls = cert.Client()
		listen = func(address string, h server.Handler) *cluster.Listener { return srv.HTTPS(address, h, cert.Server()) }
	}
	ln := listen("127.0.0.1:0", h)
	ctx, cancel := context.WithCancel(context.Background())
	s.drain, s.wait = cancel, sync.OnceValue(srv.Wait)
	r.Must(srv.Start(ctx))
	r.Cleanup(func() {
		cancel()
		r.Must(s.wait())
	})
	s.addr = ln.Addr()
	return s
}

// each runs test on every driver.
func (u setup) each(t *testing.T, test func(*site)) {
	t.Helper()
	rig.Each(t, func(r *rig.Rig) { test(u.start(r)) })
}

// virtual runs test on the simulator alone, where sleeping is exact and free.
func (u setup) virtual(t *testing.T, test func(*site)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) { test(u.start(r)) })
}

func equal[T comparable](s *site, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %.100q, want %.100q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *site) wantReason(want error) {
	s.Helper()
	if got := rig.Receive(s, s.reasons); !errors.Is(got, want) {
		s.Fatalf("Close got %v, want %v", got, want)
	}
}

func (s *site) wantReasonCode(want int) {
	s.Helper()
	got := rig.Receive(s, s.reasons)
	if e, ok := errors.AsType[*websocket.CloseError](got); !ok || e.Code != want {
		s.Fatalf("Close got %v, want the code %d", got, want)
	}
}

// wantTakes measures virtual time. Deadlines are a little late by design.
func (s *site) wantTakes(want time.Duration, step func()) {
	s.Helper()
	start := time.Now()
	step()
	equal(s, "the time taken", time.Since(start).Round(time.Second), want)
}

// request returns an opening handshake with the key of RFC 6455, section 1.3.
func request(fields ...string) string {
	return "GET / HTTP/1.1\r\n" + strings.Join(append([]string{
		"Host: test", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
	}, fields...), "\r\n") + "\r\n\r\n"
}

func encode(f ws.Frame) string { return string(ws.MustCompileFrame(f)) }

func fragment(op ws.OpCode, last bool, payload string) string {
	return encode(ws.MaskFrame(ws.NewFrame(op, last, []byte(payload))))
}

func frame(op ws.OpCode, payload string) string { return fragment(op, true, payload) }
func text(payload string) string                { return frame(ws.OpText, payload) }

func closeBody(code int, reason string) string {
	return string([]byte{byte(code >> 8), byte(code)}) + reason
}

type client struct {
	net.Conn
	socket rig.Client
	site   *site
	in     *bufio.Reader
}

func (s *site) dial() *client {
	s.Helper()
	return s.speakOn(s.Dial(s.addr))
}

func (s *site) speakOn(socket rig.Client) *client {
	c := &client{Conn: socket, socket: socket, site: s}
	if s.Simulated() {
		s.Must(c.SetDeadline(time.Now().Add(time.Hour)))
	}
	if s.tls != nil {
		c.Conn = tls.Client(socket, s.tls)
	}
	c.in = bufio.NewReader(c.Conn)
	return c
}

// open returns a client that has been upgraded.
func (s *site) open() *client {
	s.Helper()
	c := s.dial()
	c.ask(request(), http.StatusSwitchingProtocols)
	return c
}

func (c *client) ask(request string, wantStatus int) http.Header {
	c.site.Helper()
	c.send(request)
	response, err := http.ReadResponse(c.in, nil)
	c.site.Must(err)
	defer response.Body.Close()
	equal(c.site, "the status for "+request, response.StatusCode, wantStatus)
	return response.Header
}

func (c *client) send(data string) {
	c.site.Helper()
	_, err := io.WriteString(c, data)
	c.site.Must(err)
}

// want compares bytes, so it also sees a mask, or a length that is not in its shortest form.
func (c *client) want(op ws.OpCode, payload string) {
	c.site.Helper()
	want := ws.MustCompileFrame(ws.NewFrame(op, true, []byte(payload)))
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c.in, got); err != nil || !bytes.Equal(got, want) {
		c.site.Fatalf("read %.60q, %v; want %.60q", got[:n], err, want)
	}
}

func (c *client) roundTrip(message string) {
	c.site.Helper()
	c.send(text(message))
	c.want(ws.OpText, message)
}

// wantClose expects a Close frame and nothing after it, and returns its reason.
func (c *client) wantClose(wantCode int) string {
	c.site.Helper()
	header, err := ws.ReadHeader(c.in)
	c.site.Must(err)
	equal(c.site, "the opcode", header.OpCode, ws.OpClose)
	rest, err := io.ReadAll(c.in)
	c.site.Must(err)
	equal(c.site, "the bytes up to the end", int64(len(rest)), header.Length)
	code, reason := ws.ParseCloseFrameData(rest)
	equal(c.site, "the close code", int(code), wantCode)
	return reason
}

// wantGoingAway expects the Close frame of a stop, after which the connection stays open.
func (c *client) wantGoingAway() {
	c.site.Helper()
	c.want(ws.OpClose, closeBody(1001, cluster.ErrDraining.Error()))
}

// answerGoingAway completes the closing handshake of a stop.
func (c *client) answerGoingAway() {
	c.site.Helper()
	c.wantGoingAway()
	c.send(frame(ws.OpClose, closeBody(1001, "")))
	c.Close()
}

// answerClose is wantClose, and then completes the closing handshake.
func (c *client) answerClose(code int) string {
	c.site.Helper()
	reason := c.wantClose(code)
	c.send(frame(ws.OpClose, closeBody(code, "")))
	c.Close()
	return reason
}
