package bench

import (
	"net/http"
	"time"
)

// tally is the outcomes in a span of time.
type tally struct {
	Counts
	latency histogram // of the successes
}

func newTally() *tally { return &tally{latency: newHistogram()} }

// addReply takes status 0 for an echo.
func (t *tally) addReply(status int, latency time.Duration) {
	switch {
	case status == 0 || status/100 == 2:
		t.Successes++
		t.latency.add(latency, 1)
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		t.Refusals++
	default:
		t.OtherStatuses++
	}
}

// take moves all of other into t.
func (t *tally) take(other *tally) {
	t.Successes += other.Successes
	t.Refusals += other.Refusals
	t.OtherStatuses += other.OtherStatuses
	t.Timeouts += other.Timeouts
	t.ConnectionErrors += other.ConnectionErrors
	t.latency.Merge(other.latency.Histogram)
	other.reset()
}

func (t *tally) reset() {
	t.Counts = Counts{}
	t.latency.Reset()
}

func (t *tally) interval(from, until time.Duration) Interval {
	return Interval{
		EndSeconds: until.Seconds(), RequestsPerSecond: perSecond(t.Successes, until-from), Counts: t.Counts,
		P50: t.latency.at(50), P99: t.latency.at(99), Max: t.latency.at(100),
	}
}

func perSecond(n int64, span time.Duration) float64 {
	if span <= 0 {
		return 0
	}
	return float64(n) / span.Seconds()
}

// counters is what a loop counts over a whole stage.
type counters struct {
	statuses                 [1000]int64
	causes                   map[Cause]int64
	bytesSent, bytesReceived int64
	reconnects               int64
	unsolicited              int64 // connections on which more came than was asked for
	queued                   int64
	lag                      histogram
}

func newCounters() counters { return counters{causes: map[Cause]int64{}, lag: newHistogram()} }

func (l *counters) reset() {
	clear(l.causes)
	l.lag.Reset()
	*l = counters{causes: l.causes, lag: l.lag}
}
