package bench_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

// largeBody is beyond every server's first windows.
var largeBody = bytes.Repeat([]byte("0123456789"), 150_000)

func readBody(w http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err != nil || !bytes.Equal(body, largeBody) {
		w.WriteHeader(http.StatusBadRequest)
	}
}

// wantHTTP2Loads needs a server that reads the body at /read, and answers / without doing so.
func wantHTTP2Loads(t *testing.T, url string, client *tls.Config) {
	t.Helper()
	for _, cfg := range []bench.Config{
		{Requests: 200, HTTP2: true},
		{Requests: 2000, Streams: 16},
		{Requests: 1000, Streams: 1000},
		{Requests: 200, Streams: 4, Rate: 10_000, Warmup: 5 * time.Millisecond},
		{Requests: 20, HTTP2: true, NewConnections: true},
		{Requests: 20, Streams: 2, Method: "HEAD"},
		{Requests: 12, Streams: 3, Body: largeBody, URL: "/read"},
		{Requests: 12, Streams: 3, Body: largeBody},
	} {
		cfg.URL, cfg.TLS, cfg.Connections, cfg.Loops = url+cfg.URL, client, 2, 2
		if r := run(t, cfg); r.Counts != (bench.Counts{Successes: cfg.Requests}) || !r.Settings.HTTP2 {
			t.Errorf("%+v: %+v, statuses %v, errors %v", r.Settings, r.Counts, r.Statuses, r.Errors)
		}
	}
}

func serveHTTP2(t *testing.T, cfg http.HTTP2Config, handle http.HandlerFunc) (url string) {
	s := httptest.NewUnstartedServer(handle)
	s.Config.HTTP2, s.Config.Protocols = &cfg, new(http.Protocols)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Start()
	t.Cleanup(s.Close)
	return s.URL
}

func TestHTTP2AgainstNetHTTP(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/read", readBody)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set(http.TrailerPrefix+"Sum", "1")
		hello(w, r)
	})
	wantHTTP2Loads(t, serveHTTP2(t, http.HTTP2Config{MaxEncoderHeaderTableSize: 1, MaxDecoderHeaderTableSize: 1}, mux.ServeHTTP), nil)

	secure := httptest.NewUnstartedServer(mux)
	secure.EnableHTTP2 = true
	secure.StartTLS()
	defer secure.Close()
	wantHTTP2Loads(t, secure.URL, secure.Client().Transport.(*http.Transport).TLSClientConfig)
}

func TestHTTP2SendsTheRequestAsGiven(t *testing.T) {
	long := strings.Repeat("~", 40_000)
	url := serveHTTP2(t, http.HTTP2Config{}, func(_ http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		if r.Method != http.MethodPut || r.Host != "site" || r.RequestURI != "/a%20b?c=d" || user != "ann" ||
			r.ContentLength != 2 || r.Header.Get("X-Long") != long || len(r.Header) != 3 {
			t.Errorf("got %s %s%s, with %.200v", r.Method, r.Host, r.RequestURI, r.Header)
		}
	})
	r := run(t, bench.Config{
		URL: strings.Replace(url, "//", "//ann:x@", 1) + "/a b?c=d", Method: "put", Body: []byte("ab"),
		Header: http.Header{"Host": {"site"}, "X-Long": {long}}, HTTP2: true, Connections: 1, Requests: 4,
	})
	wantCounts(t, r, bench.Counts{Successes: 4})
}

func TestHTTP2FillsItsStreamsUpToTheServersLimit(t *testing.T) {
	for streams, want := range map[int]int{3: 3, 5: 5, 9: 5} {
		var arrived sync.WaitGroup
		var seen atomic.Int64
		arrived.Add(want)
		url := serveHTTP2(t, http.HTTP2Config{MaxConcurrentStreams: 5}, func(http.ResponseWriter, *http.Request) {
			if seen.Add(1) <= int64(want) {
				arrived.Done()
			}
			arrived.Wait()
		})
		r := run(t, bench.Config{URL: url, Connections: 1, Streams: streams, Requests: 100})
		wantCounts(t, r, bench.Counts{Successes: 100})
		if warned(r, bench.WarnStreamLimit) != (streams > want) || r.Reconnects > 0 {
			t.Errorf("%d streams: %d reconnects, and %v", streams, r.Reconnects, r.Warnings)
		}
	}
}

func TestHTTP2FailsOnlyTheStreamAtFault(t *testing.T) {
	var seen atomic.Int64
	url := serveHTTP2(t, http.HTTP2Config{}, func(w http.ResponseWriter, r *http.Request) {
		switch seen.Add(1) {
		case 1:
			<-r.Context().Done()
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	r := run(t, bench.Config{URL: url, Connections: 1, Streams: 4, Requests: 20, Timeout: time.Second})
	wantCounts(t, r, bench.Counts{Successes: 17, Timeouts: 1, ConnectionErrors: 1, Refusals: 1})
	if r.Errors[bench.CauseStreamReset] != 1 || r.Reconnects > 0 {
		t.Errorf("got errors %v and %d reconnects", r.Errors, r.Reconnects)
	}
}

func TestHTTP2CountsOpenStreamsAsUnfinished(t *testing.T) {
	url := serveHTTP2(t, http.HTTP2Config{}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if r := run(t, bench.Config{URL: url, Connections: 2, Streams: 3, Duration: 200 * time.Millisecond}); r.Unfinished != 6 || r.Unsent != 0 {
		t.Errorf("got %d unfinished, of which %d unsent", r.Unfinished, r.Unsent)
	}
}

func TestHTTP2LosesNoRequestToGoAway(t *testing.T) {
	var seen atomic.Int64
	url := serveHTTP2(t, http.HTTP2Config{}, func(w http.ResponseWriter, _ *http.Request) {
		if seen.Add(1)%25 == 0 {
			w.Header().Set("Connection", "close")
		}
	})
	r := run(t, bench.Config{URL: url, Connections: 2, Streams: 16, Requests: 1000})
	wantCounts(t, r, bench.Counts{Successes: 1000})
	if r.Reconnects == 0 || seen.Load() != 1000 {
		t.Errorf("%d reconnects, and the server saw %d requests", r.Reconnects, seen.Load())
	}
}

func TestAServerWithoutHTTP2IsNamedAsSuch(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(hello))
	defer secure.Close()
	for url, want := range map[string]string{
		secure.URL:                             "does not speak HTTP/2: it did not choose h2",
		serveHTTP(t, hello):                    "does not speak HTTP/2",
		serve(t, listen(t), func(net.Conn) {}): "sent no HTTP/2 settings",
		serve(t, listen(t), ignore):            "sent no HTTP/2 settings",
	} {
		client := secure.Client().Transport.(*http.Transport).TLSClientConfig
		if _, err := bench.Run(t.Context(), bench.Config{URL: url, TLS: client, HTTP2: true, Timeout: time.Second}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
