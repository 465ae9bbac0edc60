package benchreport

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rota/rota/bench"
)

func TestSummaryOfACleanRun(t *testing.T) {
	const want = `GET http://localhost:8080/json
50 connections on 1 thread, a closed loop for 2 s

25,000 successful requests/s, p99 4 ms

Outcome               Count  Share
  Successes          50,000   100%  (200)
  Refusals                0     0%
  Other statuses          0     0%
  Time-outs               0     0%
  Connection errors       0     0%

Latency            from each request's send
  mean     1.9 ms
  stddev   700 µs
  min       42 µs
  p50     1.75 ms
  p75        2 ms
  p90      2.5 ms
  p99        4 ms
  p99.9     12 ms
  p99.99   150 ms
  max      1.25 s

Traffic: 3 MiB/s received, 1 MiB/s sent
Generator: 42% busy
`
	if got := Summary(cleanRun()); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestSummaryKeepsEachKindOfFailureApart(t *testing.T) {
	wantPhrases(t, Summary(troubledRun()),
		"a fixed rate of 40,000/s", "25,000 successful requests/s, p99 4 ms, 37.5% failed",
		"Refusals 20,000 25% (429 × 15,000, 503 × 5,000)", "Other statuses 8,000 10% (404)", "Time-outs 1,200 1.5%",
		"Connection errors 800 1% (refused × 100, reset × 700)", "from when each request was due", "1,900 new connections",
		"p99 250 µs behind its schedule", "70 requests, 20 of them never sent", "Warning: Add connections.")
}

func TestSummaryOfASweepLeadsWithTheRateThatHeld(t *testing.T) {
	r := sweepRun()
	wantPhrases(t, Summary(r), "20,000 requests/s held a p99 of 5 ms Step", "2 40,000/s 40,000/s 1.75 ms 900 ms 0% too slow", "At 20,000/s:")
	r.Sweep.Steps = r.Sweep.Steps[2:]
	wantPhrases(t, Summary(r), "and no higher rate was tried")
	r.Sweep.HighestRate = 0
	wantPhrases(t, Summary(r), "No rate held a p99 of 5 ms")
	r.Sweep.Steps, r.Interrupted = nil, true
	wantPhrases(t, Summary(r), "a fixed rate of 20,000/s for 2 s 20,000 successful requests/s")
}

func TestSweepWarnsIfTheGeneratorWasTheLimitAtTheRateThatFailed(t *testing.T) {
	r := sweepRun()
	r.Sweep.Steps[1].Result.Warnings = []bench.Warning{{Kind: bench.WarnFewConnections, Message: "Queued."}, {Kind: bench.WarnSaturated, Message: "Busy."}}
	if got := strings.Join(warnings(r), "|"); got != "At 40,000/s, which did not hold: Busy." {
		t.Errorf("got %q", got)
	}
	r.Warnings = []bench.Warning{{Kind: bench.WarnSaturated, Message: "Busy here too."}}
	if got := strings.Join(warnings(r), "|"); got != "Busy here too." {
		t.Errorf("got %q", got)
	}
}

func TestSummaryStatesNothingThatWasNotMeasured(t *testing.T) {
	text := Summary(bench.Result{Settings: bench.Settings{URL: "tcp://localhost:7"}, Interrupted: true})
	wantPhrases(t, text, "0 successful requests/s", "The run was interrupted")
	for _, unwanted := range []string{"NaN", "Inf", "p99", "Refusals"} {
		if strings.Contains(text, unwanted) {
			t.Errorf("%s in:\n%s", unwanted, text)
		}
	}
}

func TestTextOfAResultCannotSteerATerminal(t *testing.T) {
	r := hostileRun()
	for _, text := range []string{Summary(r), Compare(cleanRun(), r).String(), Compare(r, cleanRun()).String(), Step(r.Sweep.Steps[1])} {
		wantPhrases(t, text, `\x1b[2J\r\nforged\u202e\u009b`)
		if strings.ContainsAny(text, "\x1b\r\u202e\u009b") || strings.Contains(text, "\nforged") {
			t.Errorf("got %q", text)
		}
	}
}

func TestProgressFitsItsWidth(t *testing.T) {
	p := bench.Progress{
		Elapsed: 2500 * time.Millisecond, Done: 0.25, Rate: 2000, Counts: bench.Counts{Successes: 4990, Timeouts: 7},
		Last: bench.Interval{RequestsPerSecond: 1996, P99: 0.3, Counts: bench.Counts{Successes: 499}},
	}
	const whole = "[==        ] 2.5 s  1,996/s of 2,000/s  p99 300 µs  7 failed  4,990 ok"
	for width := range 100 {
		got := Progress(p, width)
		if !strings.HasPrefix(whole, got) || !utf8.ValidString(got) || utf8.RuneCountInString(got) != min(width, utf8.RuneCountInString(whole)) {
			t.Errorf("in %d columns: %q", width, got)
		}
	}
	wantPhrases(t, Progress(bench.Progress{WarmingUp: true, Done: 1.2}, 80), "[==========] 0.0 s warming up 0/s p99 -")
}

func TestFiguresAreRoundedWithoutMisleading(t *testing.T) {
	for _, c := range [][2]string{
		{figure(1234567.8), "1,234,568"}, {figure(-123456), "-123,456"}, {figure(99.96), "100"}, {figure(0.012345), "0.0123"},
		{latency(0.9996), "1 ms"}, {latency(999.6), "1 s"}, {latency(0.001), "1 µs"},
		{seconds(0), "0 s"}, {seconds(0.000704), "704 µs"}, {seconds(90), "90 s"},
		{percent(0.9999999), "99.999%"}, {percent(1e-7), "0.00001%"}, {percent(1), "100%"},
		{size(1023), "1,023 B"}, {size(1536), "1.5 KiB"}, {size(1 << 41), "2,048 GiB"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
