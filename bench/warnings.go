package bench

import (
	"fmt"
	"time"
)

const (
	// saturation is below 1 because a loop's time in the poll counts as sleep, even if it finds events at once.
	saturation = 0.85
	// Lag matters if it is noticeable, and is also a fair part of the latency.
	noticeableLag, lagShare Milliseconds = 1, 0.25
	// queuedShare is the part of the requests that must have waited for a connection for that to show in the p99.
	queuedShare = 0.01
	// shortestHang is the least wait that marks a request as unanswered, and not just in flight.
	shortestHang = 250 * time.Millisecond
)

// signs is what warnings need to know beyond the Result.
type signs struct {
	unsolicited int64
	streamLimit int
	hung        int64
	longestHang time.Duration
}

func (s *signs) addUnfinished(wait, longestSuccess time.Duration, requests int64) {
	if wait > max(shortestHang, 2*longestSuccess) {
		s.hung, s.longestHang = s.hung+requests, max(s.longestHang, wait)
	}
}

func warnings(r *Result, s signs) (all []Warning) {
	warn := func(kind WarningKind, message string) { all = append(all, Warning{kind, message}) }
	g := r.Generator
	queueing := float64(g.Queued) > queuedShare*float64(g.Lag.Samples)
	lagging := g.Lag.P99 > max(noticeableLag, lagShare*r.Latency.P99)
	// At a fixed rate, a busy loop that keeps up limits nothing.
	if g.Utilization > saturation && (r.Settings.Rate == 0 || queueing || lagging) {
		warn(WarnSaturated, fmt.Sprintf("The generator was busy %.0f%% of the time, so the server may be faster than this. Give the generator more loops and cores.", 100*g.Utilization))
	} else if queueing && !lagging { // a late generator makes its own queue
		warn(WarnFewConnections, fmt.Sprintf("%d of %d requests waited for a free connection, and their latency includes that. Unless the server was overloaded or stalled, use more connections.", g.Queued, g.Lag.Samples))
	}
	if lagging {
		warn(WarnBehindSchedule, fmt.Sprintf("The generator was %.1f ms or more late for 1%% of the requests, and their latency includes that. Give it cores of its own.", g.Lag.P99))
	}
	if n := r.Errors[CauseNoDescriptors]; n > 0 {
		warn(WarnNoDescriptors, fmt.Sprintf("%d requests failed because the generator ran out of file descriptors. Raise its limit (ulimit -n), or use fewer connections.", n))
	}
	if n := r.Errors[CauseNoPorts]; n > 0 {
		warn(WarnNoPorts, fmt.Sprintf("%d requests failed because the generator ran out of local ports. Widen their range, or open fewer connections.", n))
	}
	if s.streamLimit < r.Settings.Streams {
		warn(WarnStreamLimit, fmt.Sprintf("The server allowed only %d streams on a connection, of the %d asked for. Use more connections, or raise its limit.", s.streamLimit, r.Settings.Streams))
	}
	if r.Counts.Successes == 0 {
		warn(WarnNoSuccesses, "No request succeeded. Check the URL, and what became of the requests.")
	}
	if s.hung > 0 {
		warn(WarnUnanswered, fmt.Sprintf("%d requests were still unanswered at the end, after up to %v. A shorter time-out would count those that were sent.", s.hung, s.longestHang.Round(time.Millisecond)))
	}
	if d := r.Datagrams; d != nil && d.Unrecognized > 0 {
		warn(WarnUnsolicited, fmt.Sprintf("%d replies were not the echo of any datagram. The server must send each one back whole and unchanged.", d.Unrecognized))
	}
	if s.unsolicited > 0 {
		warn(WarnUnsolicited, fmt.Sprintf("%d connections were dropped because the server sent more than was asked for. Check its replies.", s.unsolicited))
	}
	return all
}
