package benchreport

import (
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/bench"
)

func TestThresholdsJudgeARun(t *testing.T) {
	lax := Thresholds{MaxP99: new(time.Hour)}
	for name, c := range map[string]struct {
		Thresholds
		run  bench.Result
		want string
	}{
		"none":           {Thresholds{}, bench.Result{Interrupted: true}, ""},
		"exactly met":    {Thresholds{MinRate: new(25_000.0), MaxP99: new(4 * time.Millisecond), MaxFailures: new(0.0)}, cleanRun(), ""},
		"rate":           {Thresholds{MinRate: new(30_000.0)}, cleanRun(), "the rate of 25,000/s is below 30,000/s"},
		"rate, narrowly": {Thresholds{MinRate: new(25_000.2)}, cleanRun(), "the rate of 25000/s is below 25000.2/s"},
		"sweep's rate":   {Thresholds{MinRate: new(21_000.0)}, sweepRun(), "the rate of 20,000/s is below 21,000/s"},
		"p99":            {Thresholds{MaxP99: new(3 * time.Millisecond)}, cleanRun(), "the p99 of 4 ms is above 3 ms"},
		"failures":       {Thresholds{MaxFailures: new(0.1)}, troubledRun(), "30,000 of 80,000 requests failed (37.5%), which is above 10%"},
		"time-outs":      {lax, troubledRun(), "the p99 is beyond the timeout, which 1.5% of the requests reached"},
		"no success":     {lax, bench.Result{}, "the run had no success"},
		"interrupted":    {lax, cleanRunWith(func(r *bench.Result) { r.Interrupted = true }), "the run was interrupted"},
		"no rate held":   {lax, cleanRunWith(func(r *bench.Result) { r.Sweep = &bench.SweepResult{} }), "the run held no rate"},
	} {
		if got := strings.Join(c.Check(c.run), "|"); got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestThresholdsJudgeAChange(t *testing.T) {
	run := func(rate float64, p99 bench.Milliseconds) bench.Result {
		return cleanRunWith(func(r *bench.Result) { r.RequestsPerSecond, r.Latency.P99 = rate, p99 })
	}
	tenth, nearerItsLimit := Thresholds{MaxRegression: new(0.1)}, sweepRun()
	nearerItsLimit.Latency.P99 = 4.9
	for name, c := range map[string]struct {
		Thresholds
		before, after bench.Result
		want          string
	}{
		"none":         {Thresholds{}, run(100, 4), run(1, 400), ""},
		"better":       {tenth, run(100, 4), run(200, 1), ""},
		"exactly met":  {tenth, run(100, 4), run(90, 4.4), ""},
		"rate":         {tenth, run(100, 4), run(89, 4), "the rate fell by 11%, from 100/s to 89/s, which is more than 10%"},
		"p99":          {tenth, run(100, 4), run(100, 5), "the p99 rose by 25%, from 4 ms to 5 ms, which is more than 10%"},
		"p99's own":    {Thresholds{MaxRegression: new(0.1), MaxP99Regression: new(0.5)}, run(100, 4), run(100, 5), ""},
		"p99's alone":  {Thresholds{MaxP99Regression: new(0.5)}, run(100, 4), run(1, 4), ""},
		"time-outs":    {tenth, cleanRun(), troubledRun(), "the p99 is beyond the timeout, which 1.5% of the requests reached"},
		"sweeps":       {tenth, sweepRun(), nearerItsLimit, ""},
		"empty before": {tenth, bench.Result{}, cleanRun(), "the old run had no success"},
		"empty after":  {tenth, cleanRun(), bench.Result{}, "the run had no success"},
	} {
		if got := strings.Join(c.CheckAgainst(c.before, c.after), "|"); got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
