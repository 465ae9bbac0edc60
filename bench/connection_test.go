package bench_test

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/testing/certs"
)

// hangUp closes in order, as unread requests would otherwise make it a reset.
func hangUp(conn net.Conn) (more bool) {
	_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	ignore(conn)
	return false
}

func TestAnAnnouncedCloseLosesNoRequest(t *testing.T) {
	cert := certs.New(t, "localhost")
	for name, last := range map[string]string{
		"Connection: close": "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.0":          "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n",
		"no length":         "HTTP/1.1 200 OK\r\n\r\nuntil the end",
	} {
		handle := answer(func(conn net.Conn, n int) bool {
			if n < 3 {
				return say(conn, ok)
			}
			return say(conn, last) && hangUp(conn)
		})
		for _, cfg := range []bench.Config{
			{URL: serve(t, listen(t), handle)},
			{URL: serve(t, listen(t), handle), Pipeline: 5},
			{URL: "https://" + serve(t, tls.NewListener(listen(t), cert.Server()), handle), TLS: cert.Client(), Pipeline: 2},
		} {
			cfg.Connections, cfg.Requests = 1, 30
			if r := run(t, cfg); r.Counts != (bench.Counts{Successes: 30}) || r.Reconnects != 9 {
				t.Errorf("%s, pipeline %d: %+v, errors %v, %d reconnects", name, cfg.Pipeline, r.Counts, r.Errors, r.Reconnects)
			}
		}
	}
}

func TestAServerMayCloseAConnectionThatIsIdle(t *testing.T) {
	t.Parallel()
	address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool { return say(conn, ok) && hangUp(conn) }))
	r := run(t, bench.Config{URL: address, Connections: 1, Rate: 2, Requests: 3})
	if wantCounts(t, r, bench.Counts{Successes: 3}); r.Reconnects != 2 {
		t.Errorf("%d reconnects, want 2", r.Reconnects)
	}
}

func TestAServerThatClosesAfterEachReplyUnannouncedGivesNoErrors(t *testing.T) {
	for name, end := range map[string]func(net.Conn) bool{"hangs up": hangUp, "closes": func(net.Conn) bool { return false }} {
		address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool { return say(conn, ok) && end(conn) }))
		for _, pipeline := range []int{1, 4} {
			if r := run(t, bench.Config{URL: address, Connections: 2, Pipeline: pipeline, Requests: 100}); r.Counts != (bench.Counts{Successes: 100}) {
				t.Errorf("a server that %s, pipeline %d: %+v, errors %v", name, pipeline, r.Counts, r.Errors)
			}
		}
	}
}

func TestABrokenConnectionFailsAllThatItCarried(t *testing.T) {
	for name, c := range map[string]struct {
		misbehave func(net.Conn) bool
		want      bench.Cause
	}{
		"hangs up":       {hangUp, bench.CauseClosed},
		"cuts a body":    {func(conn net.Conn) bool { return say(conn, ok[:len(ok)-1]) && hangUp(conn) }, bench.CauseClosed},
		"resets":         {func(conn net.Conn) bool { return conn.(*net.TCPConn).SetLinger(0) != nil }, bench.CauseReset},
		"speaks no HTTP": {func(conn net.Conn) bool { return say(conn, "-ERR") }, bench.CauseBadReply},
	} {
		address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool { return c.misbehave(conn) }))
		r := run(t, bench.Config{URL: address, Connections: 1, Pipeline: 3, Requests: 6})
		if !maps.Equal(r.Errors, map[bench.Cause]int64{c.want: 6}) || r.Reconnects != 1 || !warned(r, bench.WarnNoSuccesses) {
			t.Errorf("a server that %s: errors %v, %d reconnects, warnings %v", name, r.Errors, r.Reconnects, r.Warnings)
		}
	}
}

func TestASurplusReplyIsNoSuccess(t *testing.T) {
	var requests atomic.Int64
	address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool {
		requests.Add(1)
		return say(conn, ok+ok)
	}))
	r := run(t, bench.Config{URL: address, Connections: 1, Requests: 10})
	if wantCounts(t, r, bench.Counts{Successes: 10}); requests.Load() != 10 || !warned(r, bench.WarnUnsolicited) {
		t.Errorf("the server had %d requests; the warnings are %v", requests.Load(), r.Warnings)
	}
}

func TestATrickleDoesNotPutOffTheTimeOut(t *testing.T) {
	t.Parallel()
	address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool {
		for say(conn, "HTTP/1.1 102 Processing\r\n\r\n") {
			time.Sleep(10 * time.Millisecond)
		}
		return false
	}))
	r := run(t, bench.Config{URL: address, Connections: 1, Pipeline: 2, Requests: 4, Timeout: 300 * time.Millisecond})
	if wantCounts(t, r, bench.Counts{Timeouts: 4}); r.DurationSeconds < 0.6 {
		t.Errorf("two time-outs of 0.3 s took %v", r.DurationSeconds)
	}
}

func TestEachRequestGetsTheWholeTimeOut(t *testing.T) {
	t.Parallel()
	address := serve(t, listen(t), answer(func(conn net.Conn, _ int) bool {
		time.Sleep(100 * time.Millisecond)
		return say(conn, ok)
	}))
	wantCounts(t, run(t, bench.Config{URL: address, Connections: 1, Requests: 8, Timeout: 600 * time.Millisecond}), bench.Counts{Successes: 8})
}

func TestAServerThatGoesAwayFailsTheRemainingRequests(t *testing.T) {
	for _, rate := range []float64{0, 1000} {
		ln := listen(t)
		address := serve(t, ln, answer(func(conn net.Conn, _ int) bool {
			ln.Close()
			return say(conn, "HTTP/1.0 200 OK\r\n\r\n") && hangUp(conn)
		}))
		r := run(t, bench.Config{URL: address, Connections: 1, Requests: 11, Rate: rate})
		if wantCounts(t, r, bench.Counts{Successes: 1, ConnectionErrors: 10}); r.Errors[bench.CauseRefused] != 10 {
			t.Errorf("the errors are %v", r.Errors)
		}
		if rate == 0 && r.DurationSeconds < 0.09 {
			t.Errorf("ten attempts to connect took only %v s", r.DurationSeconds)
		}
	}
}

func TestLaterHandshakesThatFailAreCounted(t *testing.T) {
	cert := certs.New(t, "localhost")
	var connections atomic.Int64
	address := serve(t, listen(t), func(conn net.Conn) {
		switch connections.Add(1) {
		case 1:
			_ = tls.Server(conn, cert.Server()).Handshake()
		case 2:
			say(conn, ok)
		}
		ignore(conn)
	})
	r := run(t, bench.Config{URL: "tls://" + address, TLS: cert.Client(), NewConnections: true, Connections: 1, Requests: 2, Timeout: 500 * time.Millisecond})
	if want := map[bench.Cause]int64{bench.CauseTLS: 1, bench.CauseConnectTimeout: 1}; !maps.Equal(r.Errors, want) {
		t.Errorf("the errors are %v, want %v", r.Errors, want)
	}
}

func TestATargetThatCannotBeReachedIsAnError(t *testing.T) {
	cert := certs.New(t, "localhost")
	untrusted := serve(t, tls.NewListener(listen(t), cert.Server()), ignore)
	plain, silent := strings.TrimPrefix(serveHTTP(t, hello), "http://"), serve(t, listen(t), ignore)
	gone := listen(t)
	gone.Close()
	for url, want := range map[string]string{
		"ann:hunter2@" + gone.Addr().String(): "refused",
		"https://" + untrusted:                "certificate",
		"https://" + plain:                    "the server answered in plain HTTP: tls: first record does not look like a TLS handshake",
		"ws://" + plain:                       "upgrade failed: the server answered with status 200",
		"ws://" + silent:                      "upgrade failed: the peer sent nothing in time",
		"tls://" + silent:                     "took too long",
	} {
		cfg := bench.Config{URL: url, Duration: time.Hour, Timeout: time.Minute}
		if strings.HasSuffix(url, silent) {
			cfg.Timeout = 500 * time.Millisecond
		}
		_, err := bench.Run(context.Background(), cfg)
		if err == nil || !strings.HasPrefix(err.Error(), "cannot connect to ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
		if _, isCertificate := errors.AsType[*tls.CertificateVerificationError](err); isCertificate != (want == "certificate") {
			t.Errorf("%s: the cause of %v is hidden or wrong", url, err)
		}
	}
}

func TestIPv6(t *testing.T) {
	ln, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6:", err)
	}
	wantCounts(t, run(t, bench.Config{URL: "tcp://" + serve(t, ln, echo), Connections: 3, Requests: 6}), bench.Counts{Successes: 6})
}
