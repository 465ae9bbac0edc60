package bench_test

import (
	"math"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

func TestURLsAsPeopleTypeThem(t *testing.T) {
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(serveHTTP(t, hello), "http://"))
	for typed, want := range map[string]string{
		"PORT":                          "http://localhost:PORT/",
		" :PORT/x ":                     "http://localhost:PORT/x",
		"PORT?to=http://x":              "http://localhost:PORT/?to=http://x",
		"localhost:PORT":                "http://localhost:PORT/",
		"HTTP://LocalHost:PORT/Path#at": "http://localhost:PORT/Path",
		"http://:PORT":                  "http://localhost:PORT/",
		"127.0.0.1:PORT/a%2Fb":          "http://127.0.0.1:PORT/a%2Fb",
	} {
		r := run(t, bench.Config{URL: strings.Replace(typed, "PORT", port, 1), Connections: 2, Requests: 2})
		if got := strings.Replace(r.Settings.URL, port, "PORT", 1); got != want || r.Counts.Successes != 2 {
			t.Errorf("%q is %q, with %+v; want %q", typed, got, r.Counts, want)
		}
	}
}

func TestDefaults(t *testing.T) {
	url := serveHTTP(t, hello)
	got := run(t, bench.Config{URL: url, Requests: 1}).Settings
	want := bench.Settings{URL: url + "/", Method: "GET", Connections: 50, Loops: max(got.Loops, 1), Pipeline: 1, Requests: 1, TimeoutSeconds: 10}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadSettingsAreRefusedBeforeConnecting(t *testing.T) {
	address := serve(t, listen(t), func(net.Conn) { t.Error("a connection was made") })
	for want, cfg := range map[string]bench.Config{
		"its scheme is ftp":             {URL: "FTP://" + address},
		"only a host and a port":        {URL: "tcp://" + address + "/path"},
		"%XX for punctuation":           {URL: "ann:hunter2/@" + address},
		"Connections is -1":             {Connections: -1},
		"5000 threads (Loops)":          {Loops: 5000},
		"Pipeline is -2":                {Pipeline: -2},
		"can be in flight":              {Connections: math.MaxInt, Pipeline: math.MaxInt},
		"cannot be pipelined":           {Pipeline: 2, NewConnections: true},
		"Streams is -1":                 {Streams: -1},
		"HTTP/2 has no pipeline":        {HTTP2: true, Pipeline: 2},
		"cannot have several streams":   {Streams: 2, NewConnections: true},
		"HTTP/2 is for http and https":  {URL: "ws://" + address, HTTP2: true},
		"does not allow the Connection": {HTTP2: true, Header: http.Header{"connection": {"close"}}},
		"Rate is -1":                    {Rate: -1},
		"Rate is NaN":                   {Rate: math.NaN()},
		"Rate is +Inf":                  {Rate: math.Inf(1)},
		"Requests is -1":                {Requests: -1},
		"Duration is -1s":               {Duration: -time.Second},
		"Warmup is -1s":                 {Warmup: -time.Second},
		"Timeout is -1s":                {Timeout: -time.Second},
		"Interval is 5ns":               {Interval: 5},
		`"GET /" is not an HTTP method`: {Method: "get /"},
		"CONNECT opens a tunnel":        {Method: "connect"},
		"a method is for http":          {URL: "ws://" + address, Method: "POST"},
		"headers are for HTTP":          {URL: "tcp://" + address, Header: http.Header{"A": {"b"}}},
		"key and extensions":            {URL: "ws://" + address, Header: http.Header{"sec-websocket-key": {"b"}}},
		`"a b" is not a header's name`:  {Header: http.Header{"a b": {"c"}}},
		"Cookie header has a line":      {Header: http.Header{"Cookie": {"hunter2\r\nA: b"}}},
		"Host header must be":           {Header: http.Header{"Host": {"a/b"}}},
		"to be echoed is empty":         {URL: "tcp://" + address, Body: []byte{}},
		"which has 2 bytes":             {Header: http.Header{"Content-Length": {"3"}}, Body: []byte("ab")},
		"can only be chunked":           {Header: http.Header{"Transfer-Encoding": {"gzip"}}},
	} {
		if cfg.URL == "" {
			cfg.URL = address
		}
		if _, err := bench.Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheLongestTimesAndLowestRatesDoNotOverflow(t *testing.T) {
	url := serveHTTP(t, hello)
	const most = math.MaxInt64
	wantCounts(t, run(t, bench.Config{URL: url, Connections: 2, Requests: 3, Duration: most, Timeout: most, Interval: most, Rate: 1e9}), bench.Counts{Successes: 3})
	r := run(t, bench.Config{URL: url, Connections: 2, Loops: 2, Rate: 1e-300, Warmup: time.Millisecond, Duration: 50 * time.Millisecond})
	if due := r.Counts.Total() + r.Unfinished; due != 1 {
		t.Errorf("%d requests were due, want 1", due)
	}
}
