package bench_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

func wantNoShortInterval(t *testing.T, r bench.Result, step time.Duration) {
	t.Helper()
	begin := 0.0
	for _, in := range r.Timeline {
		if length := in.EndSeconds - begin; length < 0.49*step.Seconds() && len(r.Timeline) > 1 {
			t.Errorf("an interval of %v s has a rate of %v, in %+v", length, in.RequestsPerSecond, r.Timeline)
		}
		begin = in.EndSeconds
	}
	if begin != r.DurationSeconds {
		t.Errorf("the timeline ends at %v s, and the run at %v s", begin, r.DurationSeconds)
	}
}

func TestACountThatEndsJustAfterAnIntervalLeavesNoShortOne(t *testing.T) {
	t.Parallel()
	const step = 100 * time.Millisecond
	var reported []bench.Interval
	r := run(t, bench.Config{
		URL: serveHTTP(t, hello), Connections: 4, Rate: 1000, Requests: 203, Interval: step,
		OnProgress: func(p bench.Progress) { reported = append(reported, p.Last) },
	})
	wantNoShortInterval(t, r, step)
	if len(reported) != len(r.Timeline) || reported[len(reported)-1] != r.Timeline[len(r.Timeline)-1] {
		t.Errorf("the progress was %+v, and the timeline is %+v", reported, r.Timeline)
	}
}

func TestAnInterruptJustAfterAnIntervalLeavesNoShortOne(t *testing.T) {
	t.Parallel()
	const step = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var arrived atomic.Int64
	url := serveHTTP(t, func(http.ResponseWriter, *http.Request) {
		if arrived.Add(1) == 205 {
			cancel()
		}
	})
	r, err := bench.Run(ctx, bench.Config{URL: url, Connections: 4, Rate: 1000, Duration: time.Minute, Interval: step})
	if err != nil {
		t.Fatal(err)
	}
	wantNoShortInterval(t, r, step)
}

func TestASlowProgressFunctionLeavesNoShortInterval(t *testing.T) {
	t.Parallel()
	const step = 50 * time.Millisecond
	var once sync.Once
	wantNoShortInterval(t, run(t, bench.Config{
		URL: serveHTTP(t, hello), Connections: 2, Rate: 200, Duration: 8*step + step/10, Interval: step,
		OnProgress: func(bench.Progress) { once.Do(func() { time.Sleep(step * 17 / 10) }) },
	}), step)
}

func TestAFewRequestsDoNotExceedTheirFixedRate(t *testing.T) {
	t.Parallel()
	for _, requests := range []int64{1, 3} {
		r := run(t, bench.Config{URL: serveHTTP(t, hello), Connections: 2, Rate: 20, Requests: requests})
		if r.RequestsPerSecond > 20.001 {
			t.Errorf("%d requests at 20 a second measure as %v a second", requests, r.RequestsPerSecond)
		}
	}
}
