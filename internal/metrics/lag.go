package metrics

// Lag is weighted by time. A probe is imagined to arrive about every millisecond, and to wait until
// the loop next polls. So a stall of a second is a thousand samples and not one, and no timer runs.

import (
	"iter"
	"time"
)

// probeEvery is no multiple of the timers' resolution, or their callbacks would always be hit or always missed.
const probeEvery = 997 * time.Microsecond

// probesBefore counts the probes that arrive before t.
func probesBefore(t time.Duration) int64 { return int64((t + probeEvery - 1) / probeEvery) }

// probes yields the arrivals from from and before to.
func probes(from, to time.Duration) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		for at := time.Duration(probesBefore(from)) * probeEvery; at < to; at += probeEvery {
			if !yield(at) {
				return
			}
		}
	}
}

// lagTotal is the lag since the loop was made.
type lagTotal struct {
	waited  Histogram     // without the probes that met a sleeping loop
	settled time.Duration // the probes before this have been reported
}

func (l *lagTotal) hold(from, to time.Duration) {
	for at := range probes(max(from, l.settled), to) {
		l.waited.Record(to - at)
	}
	l.settled = max(l.settled, to)
}

// read returns the histogram. No probe that arrived before settled may still be waiting.
func (l *lagTotal) read(settled time.Duration) Histogram {
	l.settled = max(l.settled, settled)
	all := l.waited
	all.Counts[0] += probesBefore(l.settled) - all.Count()
	return all
}
