package bench

import "time"

func (p *plan) emptyResult(started time.Time) Result {
	return Result{FormatVersion: FormatVersion, Started: started.UTC(), Settings: p.settings()}
}

// result sums up a measurement whose loops have ended.
func (r *recording) result(workers []*worker, generator Generator) Result {
	result := r.group.plan.emptyResult(r.group.epoch.Add(r.stage.from))
	result.Interrupted, result.Generator = r.interrupted, generator
	result.DurationSeconds, result.RequestsPerSecond = r.elapsed.Seconds(), perSecond(r.total.Successes, r.elapsed)
	result.Counts, result.Timeline = r.total.Counts, r.timeline

	latency, lag := r.total.latency, newHistogram()
	median, longest := latency.at(50).Duration(), latency.at(100).Duration()
	signs := signs{streamLimit: result.Settings.Streams}
	for _, w := range workers {
		w.counters.addTo(&result)
		lag.Merge(w.counters.lag.Histogram)
		signs.unsolicited += w.counters.unsolicited
		signs.streamLimit = min(signs.streamLimit, w.streamLimit)
		result.Unsent += w.unfinished(func(wait time.Duration, requests int64) {
			result.Unfinished += requests
			if w.plan.Rate > 0 && wait > median {
				latency.add(wait, requests)
			}
			signs.addUnfinished(wait, longest, requests)
		})
	}
	result.Latency, result.Curve, result.Generator.Lag = latency.summary(), latency.curve(), lag.summary()
	result.Warnings = warnings(&result, signs)
	return result
}

// unfinished yields how long the requests without an outcome had waited when the
// worker stopped. It returns how many of them had no connection.
func (w *worker) unfinished(yield func(wait time.Duration, requests int64)) (unsent int64) {
	add := func(request pendingRequest, sent bool) {
		if request.stage != w.stage {
			return
		}
		yield(w.until-request.start, 1)
		if !sent {
			unsent++
		}
	}
	for _, c := range w.clients {
		for i := range c.pending.Len() {
			add(c.pending.At(i), c.phase == ready && c.http2 == nil)
		}
		for _, h := range c.http2Conns {
			for request := range h.session.Unanswered() {
				add(request, true)
			}
		}
	}
	if w.plan.Rate > 0 {
		w.schedule.waits(w.issued, w.dueCount, w.until, yield)
		unsent += w.dueCount - w.issued
	}
	return unsent
}

func (l *counters) addTo(r *Result) {
	r.BytesSent += l.bytesSent
	r.BytesReceived += l.bytesReceived
	r.Reconnects += l.reconnects
	r.Generator.Queued += l.queued
	for status, n := range l.statuses {
		if status > 0 && n > 0 {
			addCount(&r.Statuses, status, n)
		}
	}
	for cause, n := range l.causes {
		addCount(&r.Errors, cause, n)
	}
}

// addCount leaves a map nil until it is needed, as it is after a result was saved and read.
func addCount[K comparable](counts *map[K]int64, key K, n int64) {
	if *counts == nil {
		*counts = map[K]int64{}
	}
	(*counts)[key] += n
}
