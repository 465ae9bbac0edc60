package benchreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/bench"
)

// Thresholds is what a run must reach. A nil field asks for nothing. Shares are parts of 1.
type Thresholds struct {
	MinRate     *float64
	MaxP99      *time.Duration
	MaxFailures *float64
	// MaxRegression is the share by which the rate may fall below that of an earlier run,
	// and by which p99 may rise unless MaxP99Regression is set.
	MaxRegression, MaxP99Regression *float64
}

// Missed is the error for thresholds that were not reached, with a reason for each.
type Missed []string

func (m Missed) Error() string { return "threshold missed: " + strings.Join(m, "; ") }

func (m *Missed) addf(format string, args ...any) { *m = append(*m, fmt.Sprintf(format, args...)) }

// Check judges a run.
func (t Thresholds) Check(r bench.Result) (missed Missed) {
	if t == (Thresholds{}) {
		return nil
	}
	if flaw := unfit(r); flaw != "" {
		return Missed{"the run " + flaw}
	}
	if t.MinRate != nil && rate(r) < *t.MinRate {
		got, want := apart(rate(r), *t.MinRate, perSecond, "/s")
		missed.addf("the rate of %s is below %s", got, want)
	}
	switch {
	case t.MaxP99 == nil:
	case r.Latency.P99.Duration() > *t.MaxP99:
		got, want := apart(r.Latency.P99, milliseconds(*t.MaxP99), latency, " ms")
		missed.addf("the p99 of %s is above %s", got, want)
	case hiddenTail(r) != "":
		missed = append(missed, hiddenTail(r))
	}
	if t.MaxFailures != nil && exceeds(failureShare(r), *t.MaxFailures) {
		missed.addf("%s of %s failed (%s), which is above %s",
			grouped(r.Counts.Failures()), counted(r.Counts.Total(), "request"), percent(failureShare(r)), percent(*t.MaxFailures))
	}
	return missed
}

// CheckAgainst judges a run, and how it has changed since an earlier one.
func (t Thresholds) CheckAgainst(before, after bench.Result) Missed {
	missed, maxRise := t.Check(after), cmp.Or(t.MaxP99Regression, t.MaxRegression)
	if maxRise == nil || unfit(after) != "" {
		return missed
	}
	if flaw := unfit(before); flaw != "" {
		return append(missed, "the old run "+flaw)
	}
	if fall := -change(rate(before), rate(after)); t.MaxRegression != nil && exceeds(fall, *t.MaxRegression) {
		missed.addf("the rate fell by %s, from %s to %s, which is more than %s",
			percent(fall), perSecond(rate(before)), perSecond(rate(after)), percent(*t.MaxRegression))
	}
	// A sweep that held a higher rate may well have come closer to its limit.
	if before.Sweep != nil && after.Sweep != nil && t.MaxP99Regression == nil {
		return missed
	}
	if rise := change(before.Latency.P99, after.Latency.P99); exceeds(rise, *maxRise) {
		missed.addf("the p99 rose by %s, from %s to %s, which is more than %s",
			percent(rise), latency(before.Latency.P99), latency(after.Latency.P99), percent(*maxRise))
	} else if tail := hiddenTail(after); tail != "" && !slices.Contains(missed, tail) {
		missed = append(missed, tail)
	}
	return missed
}

// unfit says why a run proves nothing, whatever its figures are.
func unfit(r bench.Result) string {
	switch {
	case r.Interrupted:
		return "was interrupted"
	case r.Counts.Successes == 0:
		return "had no success"
	case r.Sweep != nil && r.Sweep.HighestRate == 0:
		return "held no rate"
	}
	return ""
}

// hiddenTail says why the p99 of the successes is not that of the requests: the slowest 1% got no reply.
func hiddenTail(r bench.Result) string {
	if share := ratio(r.Counts.Timeouts, r.Counts.Total()); exceeds(share, 0.01) {
		return "the p99 is beyond the timeout, which " + percent(share) + " of the requests reached"
	}
	return ""
}

// rate is the figure that a run stands for.
func rate(r bench.Result) float64 {
	if r.Sweep != nil {
		return r.Sweep.HighestRate
	}
	return r.RequestsPerSecond
}

// change is the share by which a figure has grown.
func change[N ~float64](before, after N) float64 {
	return ratio(float64(after-before), float64(before))
}

// exceeds lets a share that is exactly at its limit pass, however the two were rounded.
func exceeds(share, limit float64) bool { return share > limit*(1+1e-9) }

// apart writes two figures briefly, or in full if they would then look equal.
func apart[N ~float64](a, b N, brief func(N) string, unit string) (string, string) {
	if brief(a) == brief(b) {
		return exact(float64(a)) + unit, exact(float64(b)) + unit
	}
	return brief(a), brief(b)
}
