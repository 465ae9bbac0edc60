package bench_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/rota/rota/bench"
)

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serveHTTP(t testing.TB, handle http.HandlerFunc) (url string) {
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	return s.URL
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func listen(t testing.TB) net.Listener {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return ln
}

// serve calls handle for each connection, and closes the connection when it returns.
func serve(t testing.TB, ln net.Listener, handle func(net.Conn)) (address string) {
	var all sync.WaitGroup
	all.Go(func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			all.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		ln.Close()
		all.Wait()
	})
	return ln.Addr().String()
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

func ignore(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// answer calls respond after the head of each request, counted from 1, until it returns false.
func answer(respond func(conn net.Conn, n int) (more bool)) func(net.Conn) {
	return func(conn net.Conn) {
		lines := bufio.NewScanner(conn)
		for n := 0; lines.Scan(); {
			if len(lines.Bytes()) > 0 {
				continue
			}
			if n++; !respond(conn, n) {
				return
			}
		}
	}
}

func say(conn net.Conn, text string) bool {
	_, err := io.WriteString(conn, text)
	return err == nil
}

// run also checks what must be true of every result.
func run(t *testing.T, cfg bench.Config) bench.Result {
	t.Helper()
	r, err := bench.Run(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	var inTimeline, byCause int64
	for _, interval := range r.Timeline {
		inTimeline += interval.Counts.Total()
	}
	for _, n := range r.Errors {
		byCause += n
	}
	if inTimeline != r.Counts.Total() || byCause != r.Counts.ConnectionErrors {
		t.Errorf("the counts are %+v, but the timeline has %d and the causes %d", r.Counts, inTimeline, byCause)
	}
	if rate := float64(r.Counts.Successes) / r.DurationSeconds; r.RequestsPerSecond != rate {
		t.Errorf("the rate is %v, and that of successes %v", r.RequestsPerSecond, rate)
	}
	return r
}

func wantCounts(t *testing.T, r bench.Result, want bench.Counts) {
	t.Helper()
	if r.Counts != want {
		t.Errorf("got %+v with errors %v, want %+v", r.Counts, r.Errors, want)
	}
}

func warned(r bench.Result, kind bench.WarningKind) bool {
	return slices.ContainsFunc(r.Warnings, func(w bench.Warning) bool { return w.Kind == kind })
}
