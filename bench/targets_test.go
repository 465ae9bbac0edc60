package bench_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

func TestEachTargetIsSentInTurnAndCountedApart(t *testing.T) {
	large := bytes.Repeat([]byte("large "), 50_000)
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		switch key := r.Method + " " + r.URL.Path + " " + r.Header.Get("X-Who"); {
		case key == "GET /text run", key == "HEAD /text run":
			hello(w, r)
		case key == "PUT /large own" && bytes.Equal(body, large):
			w.WriteHeader(http.StatusCreated)
		case key == "GET /busy run":
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			t.Errorf("got %s with %d bytes", key, len(body))
		}
	}))
	site.Config.Protocols = new(http.Protocols)
	site.Config.Protocols.SetHTTP1(true)
	site.Config.Protocols.SetUnencryptedHTTP2(true)
	site.Start()
	defer site.Close()
	for _, cfg := range []bench.Config{{}, {Pipeline: 5}, {Streams: 5}, {Rate: 2000}, {NewConnections: true}, {Warmup: 20 * time.Millisecond}} {
		cfg.Connections, cfg.Loops, cfg.Requests, cfg.Header = 3, 2, 40, http.Header{"X-Who": {"run"}}
		cfg.Targets = []bench.Target{
			{URL: site.URL + "/text"},
			{URL: site.URL + "/text", Method: "HEAD"},
			{URL: site.URL + "/large", Method: "PUT", Header: http.Header{"x-who": {"own"}}, Body: large},
			{URL: site.URL + "/busy"},
		}
		r := run(t, cfg)
		wantCounts(t, r, bench.Counts{Successes: 30, Refusals: 10})
		for i, status := range []int{200, 200, 201, 429} {
			if got := r.Targets[i]; got.Statuses[status] != 10 || got.Counts.Total() != 10 || got.Latency.Samples != got.Counts.Successes {
				t.Errorf("%+v: target %d is %+v", r.Settings, i, got)
			}
		}
	}
}

func TestAStallShowsInEachTargetThatItDelayed(t *testing.T) {
	t.Parallel()
	url := "http://" + serve(t, listen(t), ignore)
	r := run(t, bench.Config{Targets: []bench.Target{{URL: url + "/a"}, {URL: url + "/b"}}, Connections: 1, Rate: 100, Duration: 200 * time.Millisecond})
	for _, got := range r.Targets {
		if got.Unfinished != 10 || got.Latency.Max < 180 {
			t.Errorf("got %+v", got)
		}
	}
}

func TestAFailureIsCountedForItsOwnTarget(t *testing.T) {
	url := serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			panic(http.ErrAbortHandler)
		}
	})
	r := run(t, bench.Config{Targets: []bench.Target{{URL: url}, {URL: url + "/broken"}}, Connections: 1, Requests: 6})
	if r.Targets[0].Counts != (bench.Counts{Successes: 3}) || r.Targets[1].Errors[bench.CauseClosed] != 3 {
		t.Errorf("got %+v", r.Targets)
	}
}

func TestTargetsThatCannotShareARunAreRefused(t *testing.T) {
	url := serveHTTP(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	one := bench.Target{URL: url}
	for want, cfg := range map[string]bench.Config{
		"not both":                  {URL: url, Targets: []bench.Target{one}},
		"their own methods":         {Method: "PUT", Targets: []bench.Target{one}},
		"each must be on " + url:    {Targets: []bench.Target{one, {URL: serveHTTP(t, hello)}}},
		"target 2: bad URL":         {Targets: []bench.Target{one, {}}},
		"for http and https":        {Targets: []bench.Target{{URL: strings.Replace(url, "http", "ws", 1)}}},
		"1001 targets are too many": {Targets: make([]bench.Target, 1001)},
	} {
		if _, err := bench.Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
