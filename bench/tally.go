package bench

import (
	"errors"
	"net/http"
	"time"

	"github.com/rota/rota/bench/internal/h2client"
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

// addFailure counts a connection error in causes too. It takes whether err ended an attempt to connect with TLS.
func (t *tally) addFailure(err error, handshaking bool, causes *map[Cause]int64) {
	switch {
	case errors.Is(err, errTimeout):
		t.Timeouts++
	case errors.Is(err, h2client.ErrRefused):
		t.Refusals++
	default:
		t.ConnectionErrors++
		addCount(causes, causeOf(err, handshaking), 1)
	}
}

// take moves all of other into t.
func (t *tally) take(other *tally) {
	t.add(other)
	other.reset()
}

func (t *tally) add(other *tally) {
	t.Successes += other.Successes
	t.Refusals += other.Refusals
	t.OtherStatuses += other.OtherStatuses
	t.Timeouts += other.Timeouts
	t.ConnectionErrors += other.ConnectionErrors
	t.latency.Merge(other.latency.Histogram)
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
	datagrams                Datagrams
	queued                   int64
	lag                      histogram
	targets                  []targetTally // empty unless the run has Targets
}

// targetTally is the outcomes of one target over a whole stage.
type targetTally struct {
	*tally
	statuses map[int]int64
	causes   map[Cause]int64
}

func newCounters(targets int) counters {
	l := counters{lag: newHistogram(), targets: make([]targetTally, targets)}
	for i := range l.targets {
		l.targets[i].tally = newTally()
	}
	return l
}

func (l *counters) reset() {
	for i, own := range l.targets {
		if own.Total() > 0 { // clearing an unused histogram would only make its pages resident
			own.reset()
			l.targets[i] = targetTally{tally: own.tally}
		}
	}
	l.lag.Reset()
	*l = counters{lag: l.lag, targets: l.targets}
}
