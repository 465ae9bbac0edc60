package bench_test

import (
	"context"
	"encoding/json"
	"net"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

func TestProgressAndTheTimelineCoverTheRun(t *testing.T) {
	var warmUp, measured []bench.Progress
	r := run(t, bench.Config{
		URL: serveHTTP(t, hello), Connections: 4, Loops: 2, Warmup: 100 * time.Millisecond, Duration: 500 * time.Millisecond, Interval: 50 * time.Millisecond,
		OnProgress: func(p bench.Progress) {
			if p.WarmingUp {
				warmUp = append(warmUp, p)
			} else {
				measured = append(measured, p)
			}
		},
	})
	if len(warmUp) == 0 || warmUp[len(warmUp)-1].Done != 1 || len(measured) != len(r.Timeline) || len(measured) < 2 || len(measured) > 10 {
		t.Fatalf("%d reports of the warm-up and %d of the run, which has %d intervals", len(warmUp), len(measured), len(r.Timeline))
	}
	var before bench.Progress
	for i, p := range measured {
		if p.Last != r.Timeline[i] || p.Elapsed <= before.Elapsed || p.Counts.Total() != before.Counts.Total()+p.Last.Counts.Total() {
			t.Errorf("%+v follows %+v", p, before)
		}
		before = p
	}
	if before.Done != 1 || before.Counts != r.Counts || before.Last.EndSeconds != 0.5 || r.DurationSeconds != 0.5 {
		t.Errorf("the run of %v s ended with %+v", r.DurationSeconds, before)
	}
}

func TestTheCurveRisesFromTheLeastLatencyToTheGreatest(t *testing.T) {
	r := run(t, bench.Config{URL: serveHTTP(t, hello), Connections: 4, Requests: 1001})
	curve := r.Curve
	if len(curve) != 32 || curve[0] != (bench.Percentile{Latency: r.Latency.Min}) ||
		curve[20] != (bench.Percentile{Percent: 99, Latency: r.Latency.P99}) || curve[31] != (bench.Percentile{Percent: 100, Latency: r.Latency.Max}) {
		t.Fatalf("the curve of %+v is %v", r.Latency, curve)
	}
	for i, point := range curve[1:] {
		if point.Percent <= curve[i].Percent || point.Latency < curve[i].Latency {
			t.Errorf("%v follows %v", point, curve[i])
		}
	}
}

func TestASlowProgressFunctionDoesNotLengthenTheRun(t *testing.T) {
	r := run(t, bench.Config{
		URL: serveHTTP(t, hello), Rate: 100, Duration: 100 * time.Millisecond, Interval: 10 * time.Millisecond, Connections: 2,
		OnProgress: func(bench.Progress) { time.Sleep(150 * time.Millisecond) },
	})
	if due := r.Counts.Total() + r.Unfinished; r.DurationSeconds != 0.1 || due != 10 {
		t.Errorf("%d requests in %v s, want 10 in 0.1", due, r.DurationSeconds)
	}
}

func TestCancellingReturnsTheResultSoFar(t *testing.T) {
	url := serveHTTP(t, hello)
	for name, cfg := range map[string]bench.Config{
		"closed loop": {Duration: time.Hour},
		"fixed rate":  {Requests: 1 << 60, Rate: 1000},
		"warm-up":     {Warmup: time.Hour},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		cfg.URL, cfg.Connections, cfg.Loops, cfg.Interval = url, 2, 2, 10*time.Millisecond
		cfg.OnProgress = func(p bench.Progress) {
			if p.Counts.Successes > 0 {
				cancel()
			}
		}
		r, err := bench.Run(ctx, cfg)
		cancel()
		if err != nil || !r.Interrupted || (r.RequestsPerSecond > 0) != (cfg.Warmup == 0) || r.Unfinished > 1e5 {
			t.Errorf("%s: error %v, result %+v", name, err, r)
		}
		if _, err := json.Marshal(r); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCancellingEndsAConnectionThatHangs(t *testing.T) {
	for _, scheme := range []string{"https://", "ws://"} {
		ctx, cancel := context.WithCancel(t.Context())
		address := serve(t, listen(t), func(conn net.Conn) {
			cancel()
			ignore(conn)
		})
		if r, err := bench.Run(ctx, bench.Config{URL: scheme + address, Timeout: time.Hour}); err != nil || !r.Interrupted {
			t.Errorf("%s: error %v, result %+v", scheme, err, r)
		}
	}
}
