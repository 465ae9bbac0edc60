package bench_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/testing/certs"
)

func TestExactlyTheRequestsAskedForAreSent(t *testing.T) {
	for name, c := range map[string]struct {
		cfg         bench.Config
		connections int
	}{
		"one connection":     {bench.Config{Connections: 1}, 1},
		"uneven loops":       {bench.Config{Connections: 7, Loops: 3}, 7},
		"more loops":         {bench.Config{Connections: 2, Loops: 8}, 2},
		"more connections":   {bench.Config{Connections: 300, Loops: 2}, 101},
		"pipelined":          {bench.Config{Connections: 3, Pipeline: 16}, 3},
		"fixed rate":         {bench.Config{Connections: 5, Loops: 2, Rate: 5000}, 5},
		"new connections":    {bench.Config{Connections: 4, NewConnections: true}, 101},
		"new, at a rate":     {bench.Config{Connections: 4, NewConnections: true, Rate: 5000}, 101},
		"closed by a header": {bench.Config{Connections: 4, Header: http.Header{"connection": {"Close"}}}, 101},
	} {
		t.Run(name, func(t *testing.T) {
			var mu sync.Mutex
			requests, clients := 0, map[string]bool{}
			c.cfg.Requests = 101
			c.cfg.URL = serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				requests, clients[r.RemoteAddr] = requests+1, true
			})
			r := run(t, c.cfg)
			wantCounts(t, r, bench.Counts{Successes: 101})
			mu.Lock()
			defer mu.Unlock()
			// A port can come round again.
			if requests != 101 || len(clients) > c.connections || len(clients) < c.connections-c.connections/10 {
				t.Errorf("the server had %d requests on %d connections, want 101 on %d", requests, len(clients), c.connections)
			}
			if r.Latency.Samples != 101 || r.Unfinished != 0 || r.Interrupted {
				t.Errorf("%d samples, %d unfinished, interrupted: %v", r.Latency.Samples, r.Unfinished, r.Interrupted)
			}
		})
	}
}

func TestTheServerGetsTheRequestThatWasDescribed(t *testing.T) {
	for want, cfg := range map[string]bench.Config{
		"GET /a%20b?q=x%20y%C3%A9 HOST map[] [] ":                        {URL: "HOST/a b?q=x yé#part"},
		"POST / HOST map[Content-Length:[2]] [] {}":                      {URL: "HOST", Body: []byte("{}")},
		"PUT / HOST map[Content-Length:[0]] [] ":                         {URL: "HOST", Method: " put "},
		"GET / shop.test map[User-Agent:[me] X-Tag:[a b]] [] ":           {URL: "HOST", Header: http.Header{"host": {"shop.test"}, "x-tag ": {"a", " b"}, "user-agent": {"me"}}},
		"GET / HOST map[Authorization:[Basic YW5uOmFAYg==]] [] ":         {URL: "http://ann:a%40b@HOST"},
		"GET / HOST map[Authorization:[Bearer x]] [] ":                   {URL: "ann:b@HOST", Header: http.Header{"Authorization": {"Bearer x"}}},
		"POST / HOST map[] [chunked] abc":                                {URL: "HOST", Body: []byte("abc"), Header: http.Header{"Transfer-Encoding": {"Chunked"}}},
		"GET / HOST map[Connection:[close]] [] ":                         {URL: "HOST", NewConnections: true},
		"POST / HOST map[Content-Length:[1] Expect:[100-continue]] [] x": {URL: "HOST", Body: []byte("x"), Header: http.Header{"Expect": {"100-continue"}}},
	} {
		seen := make(chan string, 1)
		host := strings.TrimPrefix(serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			seen <- fmt.Sprintf("%s %s %s %v %v %s", r.Method, r.RequestURI, r.Host, r.Header, r.TransferEncoding, body)
		}), "http://")
		cfg.URL, cfg.Connections, cfg.Requests = strings.Replace(cfg.URL, "HOST", host, 1), 1, 1
		wantCounts(t, run(t, cfg), bench.Counts{Successes: 1})
		if got := strings.Replace(<-seen, host, "HOST", 1); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestEveryShapeOfResponseKeepsItsConnection(t *testing.T) {
	large := make([]byte, 3<<20)
	url := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/chunked":
			w.Header().Set("Trailer", "Sum")
			_, _ = io.WriteString(w, "one")
			w.(http.Flusher).Flush()
			_, _ = w.Write(large)
			w.Header().Set("Sum", "4")
		case "/large":
			w.Header().Set("Content-Length", strconv.Itoa(len(large)))
			_, _ = w.Write(large)
		case "/hints":
			w.WriteHeader(http.StatusEarlyHints)
			hello(w, r)
		default:
			status, _ := strconv.Atoi(r.URL.Path[1:])
			w.WriteHeader(status)
		}
	})
	for request, status := range map[string]int{"GET /chunked": 200, "GET /large": 200, "HEAD /large": 200, "GET /hints": 200, "GET /204": 204, "GET /304": 304} {
		method, path, _ := strings.Cut(request, " ")
		r := run(t, bench.Config{URL: url + path, Method: method, Connections: 1, Pipeline: 3, Requests: 6})
		if !maps.Equal(r.Statuses, map[int]int64{status: 6}) || r.Reconnects != 0 {
			t.Errorf("%s: statuses %v, errors %v, %d reconnects", request, r.Statuses, r.Errors, r.Reconnects)
		}
	}
}

func TestOutcomesAreCountedApart(t *testing.T) {
	var n atomic.Int64
	url := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch step := n.Add(1); step {
		case 1:
			<-r.Context().Done()
		case 2, 3:
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader([]int{200, 201, 429, 503, 503, 302, 404, 500, 500}[step-4])
		}
	})
	r := run(t, bench.Config{URL: url, Connections: 1, Requests: 12, Timeout: 500 * time.Millisecond})
	wantCounts(t, r, bench.Counts{Successes: 2, Refusals: 3, OtherStatuses: 4, Timeouts: 1, ConnectionErrors: 2})
	if want := map[int]int64{200: 1, 201: 1, 429: 1, 503: 2, 302: 1, 404: 1, 500: 2}; !maps.Equal(r.Statuses, want) {
		t.Errorf("the statuses are %v, want %v", r.Statuses, want)
	}
	if r.Errors[bench.CauseClosed] != 2 || r.Latency.Samples != 2 || r.Reconnects != 3 {
		t.Errorf("errors %v, %d samples, %d reconnects", r.Errors, r.Latency.Samples, r.Reconnects)
	}
}

func TestLargeUploadsArriveWhole(t *testing.T) {
	body := bytes.Repeat([]byte("0123456789a"), 2<<20) // more than a connection may queue
	url := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if got, _ := io.ReadAll(r.Body); !bytes.Equal(got, body) {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	wantCounts(t, run(t, bench.Config{URL: url, Body: body, Connections: 1, Pipeline: 2, Requests: 3, Timeout: time.Minute}), bench.Counts{Successes: 3})
}

func TestBytesAreCounted(t *testing.T) {
	address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool { return say(conn, ok) }))
	r := run(t, bench.Config{URL: address, Connections: 3, Loops: 2, Requests: 10})
	request := "GET / HTTP/1.1\r\nHost: " + address + "\r\n\r\n"
	if r.BytesSent != int64(10*len(request)) || r.BytesReceived != int64(10*len(ok)) {
		t.Errorf("sent %d and received %d, want ten times %d and %d", r.BytesSent, r.BytesReceived, len(request), len(ok))
	}
}

func TestHTTPSSpeaksHTTP1ToAServerThatPrefersHTTP2(t *testing.T) {
	cert := certs.New(t, "localhost")
	s := httptest.NewUnstartedServer(http.HandlerFunc(hello))
	s.TLS = cert.Server()
	s.TLS.NextProtos = []string{"h2", "http/1.1"}
	s.StartTLS()
	defer s.Close()
	client := cert.Client()
	client.NextProtos = []string{"h2"}
	for _, fresh := range []bool{false, true} {
		wantCounts(t, run(t, bench.Config{URL: s.URL, TLS: client, Connections: 3, Requests: 20, NewConnections: fresh}), bench.Counts{Successes: 20})
	}
	if client.NextProtos[0] != "h2" || client.ServerName != cert.Client().ServerName {
		t.Error("the caller's TLS config was changed")
	}
}

func TestChunkSizesMayBePaddedWithSpaces(t *testing.T) {
	const padded = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2   \r\nok\r\n001\t\r\n!\r\n0 \r\n\r\n"
	address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool { return say(conn, padded) }))
	r := run(t, bench.Config{URL: address, Connections: 1, Pipeline: 2, Requests: 10})
	if wantCounts(t, r, bench.Counts{Successes: 10}); r.Reconnects != 0 {
		t.Errorf("%d reconnects", r.Reconnects)
	}
}
