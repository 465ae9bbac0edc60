package bench_test

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

// serveWithFreeze answers nothing for a length of time, from its request number at on.
func serveWithFreeze(t *testing.T, at int64, length time.Duration) (address string) {
	var mu sync.Mutex
	var requests int64
	return serve(t, listen(t), answer(func(conn net.Conn, _ int) bool {
		mu.Lock()
		defer mu.Unlock()
		if requests++; requests == at {
			select {
			case <-time.After(length):
			case <-t.Context().Done():
			}
		}
		return say(conn, ok)
	}))
}

func wantBetween(t *testing.T, name string, got, least, most bench.Milliseconds) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %v ms, want %v to %v", name, got, least, most)
	}
}

// runWithSlack also returns how much a busy machine may have added to a latency. That grows by
// all the time for which a goroutine that only sleeps was kept waiting during the run.
func runWithSlack(t *testing.T, cfg bench.Config) (r bench.Result, slack bench.Milliseconds) {
	t.Helper()
	const nap = 20 * time.Millisecond
	var ended atomic.Bool
	var sleeper sync.WaitGroup
	defer ended.Store(true) // in case the run fails
	slack = 400
	sleeper.Go(func() {
		for !ended.Load() {
			began := time.Now()
			time.Sleep(nap)
			slack += bench.Milliseconds((time.Since(began) - nap).Milliseconds())
		}
	})
	r = run(t, cfg)
	ended.Store(true)
	sleeper.Wait()
	return r, slack
}

func TestAFreezeShowsInEveryRequestThatItDelayed(t *testing.T) {
	t.Parallel()
	// Half of the requests fall due in the freeze, and wait evenly from all of it to none.
	cfg := bench.Config{URL: serveWithFreeze(t, 200, time.Second), Rate: 500, Requests: 1000, Connections: 4, Loops: 2}
	r, slack := runWithSlack(t, cfg)
	wantCounts(t, r, bench.Counts{Successes: 1000})
	wantBetween(t, "the maximum", r.Latency.Max, 999, 1000+slack)
	wantBetween(t, "p90", r.Latency.P90, 790, 800+slack)
	wantBetween(t, "p75", r.Latency.P75, 490, 500+slack)
	wantBetween(t, "the mean", r.Latency.Mean, 245, 250+slack)
	if g := r.Generator; g.Queued < 490 || g.Lag.Samples != 1000 || g.Lag.P75 > slack {
		t.Errorf("the wait was put down to the generator: %+v", g)
	}
	if r.DurationSeconds < 1.998 {
		t.Errorf("the last request was due after 1.998 s, but the run took %v", r.DurationSeconds)
	}

	cfg.URL, cfg.Rate = serveWithFreeze(t, 200, time.Second), 0
	closed, slack := runWithSlack(t, cfg)
	if closed.Latency.Max < 999 || closed.Latency.P90 > slack {
		t.Errorf("a closed loop should see the freeze once on each connection: %+v", closed.Latency)
	}
}

func TestRequestsThatWereNeverSentCount(t *testing.T) {
	t.Parallel()
	r := run(t, bench.Config{URL: serveWithFreeze(t, 11, time.Hour), Rate: 1000, Duration: time.Second, Connections: 3, Loops: 2})
	wantCounts(t, r, bench.Counts{Successes: 10})
	if r.Unfinished != 990 || r.Unsent != 987 || r.DurationSeconds != 1 {
		t.Errorf("%d unfinished and %d unsent in %v s, want 990 and 987 in 1", r.Unfinished, r.Unsent, r.DurationSeconds)
	}
	wantBetween(t, "the maximum", r.Latency.Max, 989, 1001)
	wantBetween(t, "the median", r.Latency.P50, 485, 750)
}

func TestABacklogOfAnySizeIsCounted(t *testing.T) {
	r := run(t, bench.Config{URL: serve(t, listen(t), ignore), Rate: 1e9, Duration: 300 * time.Millisecond, Connections: 2})
	if r.Unfinished != 3e8 || r.Latency.Samples != 3e8 || !warned(r, bench.WarnNoSuccesses) {
		t.Errorf("%d unfinished, %d samples, warnings %v", r.Unfinished, r.Latency.Samples, r.Warnings)
	}
	wantBetween(t, "the median", r.Latency.P50, 149, 151)
}

func TestAClosedLoopWarnsOfAFreezeAtItsEnd(t *testing.T) {
	t.Parallel()
	r := run(t, bench.Config{URL: serveWithFreeze(t, 5, time.Hour), Duration: time.Second, Connections: 2})
	if r.Unfinished != 2 || r.Latency.Samples != 4 || !warned(r, bench.WarnUnanswered) {
		t.Errorf("%d unfinished, %d samples, warnings %v", r.Unfinished, r.Latency.Samples, r.Warnings)
	}
}

func TestAFixedRateSendsNothingEarlyAndUsesEveryConnection(t *testing.T) {
	t.Parallel()
	const gap = 5 * time.Millisecond
	var requests, connections atomic.Int64
	start := time.Now()
	address := serve(t, listen(t), answer(func(conn net.Conn, n int) bool {
		if sent, due := requests.Add(1), int64(time.Since(start)/gap)+1; sent > due {
			t.Errorf("%d requests came when %d were due", sent, due)
		}
		if n == 1 {
			connections.Add(1)
		}
		return say(conn, ok)
	}))
	r := run(t, bench.Config{URL: address, Rate: float64(time.Second / gap), Requests: 60, Connections: 10, Loops: 3, Pipeline: 8})
	if wantCounts(t, r, bench.Counts{Successes: 60}); connections.Load() != 10 || r.Generator.Queued != 0 {
		t.Errorf("%d connections were used, and %d requests queued", connections.Load(), r.Generator.Queued)
	}
}

func TestTheWarmUpIsNotCounted(t *testing.T) {
	t.Parallel()
	for _, rate := range []float64{0, 2000} {
		// The server fails all that it gets in the warm-up, and is still at it when that ends.
		var arrived atomic.Int64
		warm := make(chan struct{})
		endWarmUp := sync.OnceFunc(func() { close(warm) })
		url := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
			if arrived.Add(1) <= 3 {
				<-warm
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		r := run(t, bench.Config{
			URL: url, Rate: rate, Connections: 3, Requests: 30, Warmup: 300 * time.Millisecond, Interval: 20 * time.Millisecond,
			OnProgress: func(p bench.Progress) {
				if !p.WarmingUp {
					endWarmUp()
				}
			},
		})
		if wantCounts(t, r, bench.Counts{Successes: 30}); arrived.Load() != 33 {
			t.Errorf("at rate %v the server had %d requests, want 3 and then 30", rate, arrived.Load())
		}
	}
}
