package interop_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

// wire is one way for a client to reach a site.
type wire struct {
	name  string
	start func(testing.TB, server.Handler) *servertest.Site
	major int
}

var (
	http1Wires = []wire{{"HTTP1", servertest.HTTP, 1}, {"HTTP1+TLS", servertest.HTTPS, 1}}
	http2Wire  = wire{"HTTP2", servertest.HTTPS, 2}
	allWires   = append([]wire{http2Wire}, http1Wires...)
)

// visit is a test on one wire.
type visit struct {
	*testing.T
	*servertest.Site // nil until serve
	wire             wire
	ctx              context.Context
}

func onEach(t *testing.T, wires []wire, test func(*visit)) {
	t.Parallel()
	for _, w := range wires {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			test(&visit{T: t, wire: w, ctx: patient(t)})
		})
	}
}

// patient returns a context that makes a broken test fail, and not hang.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

func (v *visit) serve(h http.Handler) { v.serveOnLoop(server.FromHTTP(h)) }

func (v *visit) serveOnLoop(h server.Handler) {
	v.Site = v.wire.start(v.T, h)
	only := new(http.Protocols)
	only.SetHTTP1(v.wire.major == 1)
	only.SetHTTP2(v.wire.major == 2)
	v.Client.Transport.(*http.Transport).Protocols = only
}

// request takes header fields as names and values in turn.
func (v *visit) request(method, path string, body io.Reader, fields ...string) *http.Request {
	v.Helper()
	r, err := http.NewRequestWithContext(v.ctx, method, v.URL+path, body)
	must(v, err)
	for i := 0; i < len(fields); i += 2 {
		r.Header.Add(fields[i], fields[i+1])
	}
	return r
}

// reply is a response whose body is closed by the end of the test.
type reply struct {
	*http.Response
	t testing.TB
}

func (v *visit) send(r *http.Request) reply {
	v.Helper()
	response, err := v.Client.Do(r)
	must(v, err)
	v.Cleanup(func() { response.Body.Close() })
	equal(v, "the version of HTTP", response.ProtoMajor, v.wire.major)
	return reply{response, v}
}

func (v *visit) get(path string, fields ...string) reply {
	v.Helper()
	return v.send(v.request(http.MethodGet, path, nil, fields...))
}

func (r reply) rest() string {
	r.t.Helper()
	body, err := io.ReadAll(r.Body)
	must(r.t, err)
	return string(body)
}

func (r reply) expect(status int, body string) reply {
	r.t.Helper()
	equal(r.t, "the status", r.StatusCode, status)
	equal(r.t, "the body", r.rest(), body)
	return r
}

func (r reply) expectField(name, want string) reply {
	r.t.Helper()
	equal(r.t, name, r.Header.Get(name), want)
	return r
}

// expectNext reads no further than want.
func (r reply) expectNext(want string) {
	r.t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r.Body, got)
	must(r.t, err)
	equal(r.t, "the next part of the body", string(got), want)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.200q, want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func equalBytes(t testing.TB, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes that differ from the %d wanted", len(got), len(want))
	}
}

// noise does not repeat, so a piece that is lost or out of place shows.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return data
}
