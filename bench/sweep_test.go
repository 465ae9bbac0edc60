package bench_test

import (
	"context"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

var briefSteps = bench.Config{Connections: 64, Loops: 1, Duration: 400 * time.Millisecond}

// sweep begins afresh if the machine held the generator up at the end of a step, which fails any rate.
func sweep(t *testing.T, first float64, setUp func(interrupt func()) (url string, cfg bench.SweepConfig)) (r bench.Result, rates []float64) {
	t.Helper()
	heldUp := func(step bench.Step) bool { return strings.HasSuffix(step.Reason, "never sent") }
	for try := 0; try == 0 || try < 10 && slices.ContainsFunc(r.Sweep.Steps, heldUp); try++ {
		ctx, interrupt := context.WithCancel(t.Context())
		url, cfg := setUp(interrupt)
		load := briefSteps
		load.URL, load.Rate = url, first
		var err error
		r, err = bench.Sweep(ctx, load, cfg)
		if interrupt(); err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range r.Sweep.Steps {
		rates = append(rates, step.Rate)
	}
	return r, rates
}

func TestASweepFindsWhereRefusalsBegin(t *testing.T) {
	t.Parallel()
	// The server takes 70 requests in a step, which is 175 a second.
	var requests atomic.Int64
	url := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) > 70 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	var told []bench.Step
	r, rates := sweep(t, 100, func(func()) (string, bench.SweepConfig) {
		told = nil
		return url, bench.SweepConfig{P99: time.Minute, MaxSteps: 3, OnStep: func(s bench.Step) {
			told = append(told, s)
			requests.Store(0)
		}}
	})
	if !slices.Equal(rates, []float64{100, 400, 200}) || r.Sweep.HighestRate != 100 || !reflect.DeepEqual(told, r.Sweep.Steps) {
		t.Fatalf("it tried %v and found %v", rates, r.Sweep.HighestRate)
	}
	if r.Settings.Rate != 100 || r.Counts != told[0].Result.Counts || !strings.HasSuffix(told[1].Reason, "requests failed") {
		t.Errorf("the result is of rate %v, and the second step says %q", r.Settings.Rate, told[1].Reason)
	}
}

func TestASweepGoesDownForAServerThatIsTooSlow(t *testing.T) {
	t.Parallel()
	url := serveHTTP(t, func(http.ResponseWriter, *http.Request) { time.Sleep(5 * time.Millisecond) })
	r, rates := sweep(t, 200, func(func()) (string, bench.SweepConfig) { return url, bench.SweepConfig{P99: 4 * time.Millisecond} })
	if !slices.Equal(rates, []float64{200, 50}) || r.Sweep.HighestRate != 0 || r.Settings.Rate != 50 || r.Sweep.P99 != 4 {
		t.Fatalf("it tried %v and found %v, with the result of %v", rates, r.Sweep.HighestRate, r.Settings.Rate)
	}
	if reason := r.Sweep.Steps[1].Reason; !strings.HasSuffix(reason, "took longer than 4ms") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestASweepStopsAtItsHighestRate(t *testing.T) {
	t.Parallel()
	r, rates := sweep(t, 30, func(func()) (string, bench.SweepConfig) {
		return serveHTTP(t, hello), bench.SweepConfig{P99: time.Minute, MaxRate: 100}
	})
	if !slices.Equal(rates, []float64{30, 100}) || r.Sweep.HighestRate != 100 || r.Settings.Rate != 100 {
		t.Errorf("it tried %v and found %v", rates, r.Sweep.HighestRate)
	}
}

func TestAnInterruptedSweepKeepsItsSteps(t *testing.T) {
	t.Parallel()
	r, rates := sweep(t, 50, func(interrupt func()) (string, bench.SweepConfig) {
		return serveHTTP(t, hello), bench.SweepConfig{P99: time.Minute, OnStep: func(bench.Step) { interrupt() }}
	})
	if !slices.Equal(rates, []float64{50}) || !r.Interrupted || r.Sweep.HighestRate != 50 || r.Counts.Successes == 0 {
		t.Errorf("it tried %v, with the result %+v", rates, r)
	}
}

func TestASweepOutlivesItsServer(t *testing.T) {
	t.Parallel()
	r, rates := sweep(t, 50, func(func()) (string, bench.SweepConfig) {
		ln := listen(t)
		address := serve(t, ln, answer(func(conn net.Conn, _ int) bool { return say(conn, ok) }))
		return address, bench.SweepConfig{P99: time.Minute, OnStep: func(bench.Step) { ln.Close() }}
	})
	if !slices.Equal(rates, []float64{50, 200}) || r.Settings.Rate != 50 || !strings.Contains(r.Sweep.Steps[1].Reason, "no longer be reached") {
		t.Errorf("it tried %v, with the result %+v", rates, r)
	}
}

func TestBadSweeps(t *testing.T) {
	address := serve(t, listen(t), func(net.Conn) { t.Error("a connection was made") })
	_, err := bench.Sweep(t.Context(), bench.Config{URL: address, Requests: 5, Connections: -1}, bench.SweepConfig{MaxRate: -1, MaxSteps: -1})
	for _, want := range []string{"P99 is 0s", "no count of requests", "Connections is -1", "MaxRate is -1", "MaxSteps is -1"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
