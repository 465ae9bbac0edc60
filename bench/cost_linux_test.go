//go:build !race

// Under the race detector sync.Pool drops things at random, so allocations cannot be counted.

package bench_test

import (
	"context"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

// serveCanned answers each read without allocating, so it suits only one request at a time.
func serveCanned(t testing.TB, reply []byte) (address string) {
	return serve(t, listen(t), func(conn net.Conn) {
		for input := make([]byte, 1024); ; {
			if _, err := conn.Read(input); err != nil {
				return
			}
			_, _ = conn.Write(reply)
		}
	})
}

// growth returns what the process allocated between two reports of a run that are some requests apart.
func growth(t *testing.T, cfg bench.Config, apart int64) (objects, bytes float64) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var first, last runtime.MemStats
	var from, until int64
	cfg.Duration, cfg.Connections, cfg.Loops, cfg.Interval = time.Hour, 8, 1, 200*time.Millisecond
	cfg.OnProgress = func(p bench.Progress) {
		switch n := p.Counts.Successes; {
		case p.Counts.Failures() > 0:
			t.Errorf("requests failed: %+v", p.Counts)
			cancel()
		case from == 0:
			from = n
			runtime.ReadMemStats(&first)
		case until == 0 && n >= from+apart:
			until = n
			runtime.ReadMemStats(&last)
			cancel()
		}
	}
	if _, err := bench.Run(ctx, cfg); err != nil {
		t.Fatal(err)
	}
	return float64(last.Mallocs-first.Mallocs) / float64(until-from), float64(last.TotalAlloc-first.TotalAlloc) / float64(until-from)
}

func TestARequestAllocatesNothing(t *testing.T) {
	chunked := "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
	for name, cfg := range map[string]bench.Config{
		"closed loop": {URL: serveCanned(t, []byte(ok))},
		"fixed rate":  {URL: serveCanned(t, []byte(chunked)), Rate: 10000},
		"echo":        {URL: "tcp://" + serve(t, listen(t), echo), Pipeline: 4},
		"UDP":         {URL: serveUDP(t, echoDatagram), Pipeline: 4, Timeout: patient},
	} {
		// What is left comes with time and not with requests, such as each interval's report.
		if objects, _ := growth(t, cfg, 2000); objects > 0.1 {
			t.Errorf("%s: %.2f allocations for each request", name, objects)
		}
	}
}

func TestALargeBodyIsNotKept(t *testing.T) {
	reply := append([]byte("HTTP/1.1 200 OK\r\nContent-Length: 16777216\r\n\r\n"), make([]byte, 16<<20)...)
	if _, bytes := growth(t, bench.Config{URL: serveCanned(t, reply)}, 16); bytes > 64<<10 {
		t.Errorf("%.0f bytes were allocated for each reply", bytes)
	}
}
