package benchreport

import (
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

// hostile would clear a terminal, forge a line, reverse the text after it, and run in a page.
const hostile = "\x1b[2J\r\nforged\u202e\u009b</title><script>document.title='run'</script><img src=x>"

// cleanRun is two seconds of a closed loop without a failure.
func cleanRun() bench.Result {
	half := bench.Counts{Successes: 25_000}
	return bench.Result{
		FormatVersion: bench.FormatVersion, Started: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
		Settings: bench.Settings{
			URL: "http://localhost:8080/json", Method: "GET", Connections: 50, Loops: 1, Pipeline: 1, DurationSeconds: 2, TimeoutSeconds: 10,
		},
		DurationSeconds: 2, RequestsPerSecond: 25_000, Counts: bench.Counts{Successes: 50_000}, Statuses: map[int]int64{200: 50_000},
		Latency: bench.Latency{Samples: 50_000, Min: 0.042, Mean: 1.9, StdDev: 0.7, P50: 1.75, P75: 2, P90: 2.5, P99: 4, P999: 12, P9999: 150, Max: 1250},
		Curve:   []bench.Percentile{{Percent: 0, Latency: 0.042}, {Percent: 50, Latency: 1.75}, {Percent: 99, Latency: 4}, {Percent: 100, Latency: 1250}},
		Timeline: []bench.Interval{
			{EndSeconds: 1, RequestsPerSecond: 25_000, Counts: half, P50: 1.7, P99: 4, Max: 9},
			{EndSeconds: 2, RequestsPerSecond: 25_000, Counts: half, P50: 1.8, P99: 4, Max: 1250},
		},
		BytesSent: 2 << 20, BytesReceived: 6 << 20, Generator: bench.Generator{Utilization: 0.42},
	}
}

func cleanRunWith(edit func(*bench.Result)) bench.Result {
	r := cleanRun()
	edit(&r)
	return r
}

// troubledRun is at a fixed rate, and has every outcome.
func troubledRun() bench.Result {
	r := cleanRun()
	r.Settings.Rate = 40_000
	r.Counts = bench.Counts{Successes: 50_000, Refusals: 20_000, OtherStatuses: 8000, Timeouts: 1200, ConnectionErrors: 800}
	r.Timeline[1].Counts = r.Counts
	r.Timeline[1].Counts.Successes = 25_000
	r.Statuses = map[int]int64{200: 50_000, 429: 15_000, 503: 5000, 404: 8000}
	r.Errors = map[bench.Cause]int64{bench.CauseReset: 700, bench.CauseRefused: 100}
	r.Unfinished, r.Unsent, r.Reconnects = 70, 20, 1900
	r.Generator.Lag = bench.Latency{Samples: 80_000, P99: 0.25}
	r.Warnings = []bench.Warning{{Kind: bench.WarnFewConnections, Message: "Add connections."}}
	return r
}

// sweepRun held 20,000 a second, and not 40,000.
func sweepRun() bench.Result {
	at := func(rate float64, p99 bench.Milliseconds) bench.Result {
		return cleanRunWith(func(r *bench.Result) { r.Settings.Rate, r.RequestsPerSecond, r.Latency.P99 = rate, rate, p99 })
	}
	r := at(20_000, 4)
	r.Sweep = &bench.SweepResult{P99: 5, HighestRate: 20_000, Steps: []bench.Step{
		{Rate: 10_000, Held: true, Result: at(10_000, 2)},
		{Rate: 40_000, Reason: "too slow", Result: at(40_000, 900)},
		{Rate: 20_000, Held: true, Result: at(20_000, 4)},
	}}
	return r
}

// hostileRun has hostile in every text of a result.
func hostileRun() bench.Result {
	r := sweepRun()
	r.Settings.URL, r.Settings.Method, r.Settings.HeaderNames = hostile, hostile, []string{hostile}
	r.Errors = map[bench.Cause]int64{hostile: 1}
	r.Warnings = []bench.Warning{{Message: hostile}}
	r.Sweep.Steps[1].Reason = hostile
	return r
}

// wantPhrases ignores how text is aligned.
func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}
