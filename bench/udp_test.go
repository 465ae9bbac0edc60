package bench_test

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

// patient is a Timeout that a busy machine does not reach.
const patient = time.Minute

// udpHandler gets each datagram, counted from 1. data is borrowed.
type udpHandler func(n int, data []byte, send func([]byte))

func echoDatagram(_ int, data []byte, send func([]byte)) { send(data) }

func listenUDP(t testing.TB) *net.UDPConn {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func serveUDP(t testing.TB, handle udpHandler) (url string) {
	return serveUDPOn(t, listenUDP(t), handle)
}

func serveUDPOn(t testing.TB, conn *net.UDPConn, handle udpHandler) (url string) {
	var reading sync.WaitGroup
	reading.Go(func() {
		var peer netip.AddrPort
		send := func(data []byte) { _, _ = conn.WriteToUDPAddrPort(data, peer) }
		for n, buffer := 1, make([]byte, 1<<16); ; n++ {
			size, from, err := conn.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			peer = from
			handle(n, buffer[:size], send)
		}
	})
	t.Cleanup(func() {
		conn.Close()
		reading.Wait()
	})
	return "udp://" + conn.LocalAddr().String()
}

func TestUDPEchoInBothKindsOfLoop(t *testing.T) {
	url := serveUDP(t, echoDatagram)
	for size, cfg := range map[int]bench.Config{
		64:   {URL: url, Connections: 5, Loops: 2},
		8:    {URL: strings.Replace(url, "127.0.0.1", "localhost", 1), Connections: 2, Pipeline: 8, Body: []byte("hi")},
		100:  {URL: url, Connections: 2, Rate: 2000, Body: make([]byte, 100)},
		9000: {URL: url, Connections: 1, Body: make([]byte, 9000)},
	} {
		cfg.Requests, cfg.Timeout = 60, patient
		r := run(t, cfg)
		wantCounts(t, r, bench.Counts{Successes: 60})
		if r.Settings.BodyBytes != size || r.BytesSent != int64(60*size) || r.BytesReceived != r.BytesSent || r.Reconnects != 0 || *r.Datagrams != (bench.Datagrams{}) {
			t.Errorf("%d bytes: got %+v with %+v", size, r, r.Datagrams)
		}
	}
}

func TestARepeatedEchoIsNotCreditedToALostDatagram(t *testing.T) {
	t.Parallel()
	for _, rate := range []float64{0, 1000} {
		var last []byte
		url := serveUDP(t, func(n int, data []byte, send func([]byte)) {
			if n%4 != 0 {
				last = bytes.Clone(data)
			}
			send(last)
		})
		r := run(t, bench.Config{URL: url, Connections: 1, Rate: rate, Requests: 8})
		if wantCounts(t, r, bench.Counts{Successes: 6, Timeouts: 2}); *r.Datagrams != (bench.Datagrams{Lost: 2, LateOrRepeated: 2}) {
			t.Errorf("at the rate %v: got %+v", rate, r.Datagrams)
		}
	}
}

func TestALateEchoIsCreditedToNothing(t *testing.T) {
	t.Parallel()
	var held []byte
	url := serveUDP(t, func(_ int, data []byte, send func([]byte)) {
		if held != nil {
			send(held)
		}
		held = bytes.Clone(data)
	})
	r := run(t, bench.Config{URL: url, Connections: 1, Requests: 4, Timeout: 100 * time.Millisecond})
	if wantCounts(t, r, bench.Counts{Timeouts: 4}); r.Datagrams.LateOrRepeated == 0 {
		t.Errorf("got %+v", r.Datagrams)
	}
}

func TestAReorderedEchoIsCreditedToItsOwnRequest(t *testing.T) {
	t.Parallel()
	var first []byte
	url := serveUDP(t, func(n int, data []byte, send func([]byte)) {
		if n == 1 {
			first = bytes.Clone(data)
			return
		}
		if send(data); n == 3 {
			send(first)
		}
	})
	r := run(t, bench.Config{URL: url, Connections: 1, Rate: 10, Requests: 3, Timeout: patient})
	// Only the first request can have waited for two gaps of the schedule.
	if wantCounts(t, r, bench.Counts{Successes: 3}); r.Datagrams.Reordered != 1 || r.Latency.Max < 199 {
		t.Errorf("got %+v and %+v", r.Datagrams, r.Latency)
	}
}

func TestLossesDoNotHoldBackAFixedRateAndCountUpToItsEnd(t *testing.T) {
	t.Parallel()
	url := serveUDP(t, func(int, []byte, func([]byte)) {})
	r := run(t, bench.Config{URL: url, Connections: 1, Rate: 100, Duration: 900 * time.Millisecond})
	if lost := r.Datagrams.Lost; lost < 10 || lost+r.Unsent != 90 || r.Unfinished != r.Unsent || r.Generator.Queued > 0 || r.DurationSeconds != 0.9 {
		t.Errorf("%d were lost, of %+v", lost, r)
	}
}

func TestADatagramInFlightAtTheEndIsNotLost(t *testing.T) {
	r := run(t, bench.Config{URL: serveUDP(t, echoDatagram), Connections: 4, Warmup: 20 * time.Millisecond, Duration: 100 * time.Millisecond, Timeout: patient})
	if r.Counts.Failures() > 0 || r.Unfinished > 4 || r.Unsent > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAnInterruptDoesNotWaitForDatagrams(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	url := serveUDP(t, func(int, []byte, func([]byte)) { cancel() })
	r, err := bench.Run(ctx, bench.Config{URL: url, Connections: 1, Duration: time.Hour, Timeout: time.Hour})
	if err != nil || !r.Interrupted || r.Unfinished != 1 {
		t.Errorf("got %+v and %v", r, err)
	}
}

func TestADatagramThatIsNotTheEchoIsNoSuccess(t *testing.T) {
	altered := serveUDP(t, func(_ int, data []byte, send func([]byte)) { send(append([]byte("!"), data...)) })
	if r := run(t, bench.Config{URL: altered, Connections: 1, Requests: 3, Timeout: patient}); r.Errors[bench.CauseBadReply] != 3 {
		t.Errorf("got %+v, errors %v", r.Counts, r.Errors)
	}
	cut := serveUDP(t, func(n int, data []byte, send func([]byte)) { send(data[:(n-1)*16]) })
	r := run(t, bench.Config{URL: cut, Connections: 3, Requests: 3})
	if wantCounts(t, r, bench.Counts{Timeouts: 3}); r.Datagrams.Unrecognized != 3 || !warned(r, bench.WarnUnsolicited) {
		t.Errorf("got %+v, warnings %v", r.Datagrams, r.Warnings)
	}
}

func TestAClosedUDPPortIsAnError(t *testing.T) {
	gone := listenUDP(t)
	gone.Close()
	for _, cfg := range []bench.Config{{Duration: time.Hour}, {Requests: 1}, {Rate: 10, Warmup: time.Hour}} {
		cfg.URL, cfg.Connections, cfg.Timeout = "udp://"+gone.LocalAddr().String(), 1, patient
		if _, err := bench.Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), cfg.URL+": nothing listens on that port") {
			t.Errorf("%+v: got %v", cfg, err)
		}
	}
}

func TestAUDPServerThatGoesAwayFailsTheRemainingRequests(t *testing.T) {
	conn := listenUDP(t)
	url := serveUDPOn(t, conn, func(n int, data []byte, send func([]byte)) {
		if n == 1 {
			send(data)
		} else {
			conn.Close()
		}
	})
	r := run(t, bench.Config{URL: url, Connections: 1, Requests: 6})
	wantCounts(t, r, bench.Counts{Successes: 1, Timeouts: 1, ConnectionErrors: 4})
}

func TestWhatUDPCannotDoIsRefused(t *testing.T) {
	url := serveUDP(t, func(int, []byte, func([]byte)) { t.Error("a datagram was sent") })
	for want, cfg := range map[string]bench.Config{
		"has 65508 bytes, and a UDP datagram holds at most 65507": {URL: url, Body: make([]byte, 65508)},
		"UDP has no connections":                                  {URL: url, NewConnections: true},
		"only a host and a port":                                  {URL: url + "/path"},
		"port is missing":                                         {URL: "udp://localhost"},
		"not udp":                                                 {URL: url, HTTP2: true},
	} {
		if _, err := bench.Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
