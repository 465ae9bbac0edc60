package bench

import "time"

func (p *plan) emptyResult(started time.Time) Result {
	result := Result{FormatVersion: FormatVersion, Started: started.UTC(), Settings: p.settings()}
	for _, s := range p.scripts[:len(p.Targets)] {
		result.Targets = append(result.Targets, TargetResult{Method: s.method, URL: s.url, HeaderNames: s.headerNames(), BodyBytes: len(s.body)})
	}
	if p.target.protocol == protocolUDP {
		result.Datagrams = &Datagrams{}
	}
	return result
}

// result sums up a measurement whose loops have ended.
func (r *recording) result(workers []*worker, generator Generator) Result {
	result := r.group.plan.emptyResult(r.group.epoch.Add(r.stage.from))
	result.Interrupted, result.Generator = r.interrupted, generator
	result.DurationSeconds, result.RequestsPerSecond = r.elapsed.Seconds(), perSecond(r.total.Successes, r.elapsed)
	result.Counts, result.Timeline = r.total.Counts, r.timeline
	if result.Datagrams != nil {
		result.Datagrams.Lost = result.Counts.Timeouts
	}

	latency, lag := r.total.latency, newHistogram()
	median, longest := latency.at(50).Duration(), latency.at(100).Duration()
	signs := signs{streamLimit: result.Settings.Streams}
	for _, w := range workers {
		w.counters.addTo(&result)
		lag.Merge(w.counters.lag.Histogram)
		signs.unsolicited += w.counters.unsolicited
		signs.streamLimit = min(signs.streamLimit, w.streamLimit)
		result.Unsent += w.unfinished(func(script uint16, wait time.Duration, requests int64) {
			result.Unfinished += requests
			overdue := w.plan.Rate > 0 && wait > median
			if overdue {
				latency.add(wait, requests)
			}
			if len(result.Targets) > 0 {
				result.Targets[script].Unfinished += requests
				if overdue {
					w.counters.targets[script].latency.add(wait, requests)
				}
			}
			signs.addUnfinished(wait, longest, requests)
		})
	}
	result.Latency, result.Curve, result.Generator.Lag = latency.summary(), latency.curve(), lag.summary()
	for i := range result.Targets {
		r.sumTarget(&result.Targets[i], i, workers)
	}
	result.Warnings = warnings(&result, signs)
	return result
}

// sumTarget adds up what the loops counted for target i.
func (r *recording) sumTarget(sum *TargetResult, i int, workers []*worker) {
	total := workers[0].counters.targets[i].tally
	for _, w := range workers {
		own := w.counters.targets[i]
		if own.tally != total {
			total.add(own.tally)
		}
		addCounts(&sum.Statuses, own.statuses)
		addCounts(&sum.Errors, own.causes)
	}
	sum.Counts, sum.Latency, sum.RequestsPerSecond = total.Counts, total.latency.summary(), perSecond(total.Successes, r.elapsed)
}

// unfinished yields how long the requests without an outcome had waited when the
// worker stopped. It returns how many of them had no connection.
func (w *worker) unfinished(yield func(script uint16, wait time.Duration, requests int64)) (unsent int64) {
	add := func(request pendingRequest, sent bool) {
		if request.stage != w.stage {
			return
		}
		yield(request.script, w.until-request.start, 1)
		if !sent {
			unsent++
		}
	}
	for _, c := range w.clients {
		for i := range c.pending.Len() {
			add(c.pending.At(i), c.udp != nil || c.phase == ready && c.http2 == nil)
		}
		if c.udp != nil {
			for _, request := range c.udp.inFlight {
				add(request, true)
			}
		}
		for _, h := range c.http2Conns {
			for request := range h.session.Unanswered() {
				add(request, true)
			}
		}
	}
	if w.plan.Rate > 0 {
		scripts := len(w.plan.scripts)
		for i := range int64(scripts) {
			script := w.schedule.script(w.issued+i, scripts)
			w.schedule.waits(w.issued+i, w.dueCount, int64(scripts), w.until, func(wait time.Duration, requests int64) { yield(script, wait, requests) })
		}
		unsent += w.dueCount - w.issued
	}
	return unsent
}

func (l *counters) addTo(r *Result) {
	r.BytesSent += l.bytesSent
	r.BytesReceived += l.bytesReceived
	r.Reconnects += l.reconnects
	r.Generator.Queued += l.queued
	if d := r.Datagrams; d != nil {
		d.LateOrRepeated += l.datagrams.LateOrRepeated
		d.Reordered += l.datagrams.Reordered
		d.Unrecognized += l.datagrams.Unrecognized
	}
	for status, n := range l.statuses {
		if status > 0 && n > 0 {
			addCount(&r.Statuses, status, n)
		}
	}
	addCounts(&r.Errors, l.causes)
}

func addCounts[K comparable](counts *map[K]int64, more map[K]int64) {
	for key, n := range more {
		addCount(counts, key, n)
	}
}

// addCount leaves a map nil until it is needed, as it is after a result was saved and read.
func addCount[K comparable](counts *map[K]int64, key K, n int64) {
	if *counts == nil {
		*counts = map[K]int64{}
	}
	(*counts)[key] += n
}
