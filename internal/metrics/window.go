package metrics

import "time"

// LongestWindow is how far back a loop remembers.
const LongestWindow = time.Minute

// Recent is a loop's health over a window.
type Recent struct {
	Window                   time.Duration
	Mean, P50, P90, P99, Max time.Duration
	Phases                   [Asleep]time.Duration
	Queues                   Queues
}

// window keeps a tally for each of the last seconds.
type window [LongestWindow/time.Second + 1]tally

type tally struct {
	second  time.Duration // its start
	phases  phaseTimes
	longest time.Duration
	waited  float64      // by all its probes together
	delays  Distribution // of the probes that waited
}

func (w *window) at(second time.Duration) *tally { return &w[int(second/time.Second)%len(w)] }

// windowStart returns the start of the whole seconds that cover span.
func windowStart(span, now time.Duration) time.Duration {
	return max(now-min(max(span, 0), LongestWindow), 0).Truncate(time.Second)
}

func (w *window) hold(from, to time.Duration, phases *phaseTimes) {
	for second := windowStart(to-from, to); second < to; second += time.Second {
		t := w.at(second)
		if t.second != second {
			*t = tally{second: second, delays: t.delays}
			clear(t.delays.Counts)
		}
		t.add(from, to, second, second+time.Second, phases)
	}
}

// add counts the part between start and end of a hold that lasted from from until to.
func (t *tally) add(from, to, start, end time.Duration, phases *phaseTimes) {
	start, end = max(start, from), min(end, to)
	t.longest = max(t.longest, to-from)
	for phase, d := range phases {
		if end-start < to-from {
			d = time.Duration(float64(d) * float64(end-start) / float64(to-from))
		}
		t.phases[phase] += d
	}
	for at := range probes(start, end) {
		t.waited += float64(to - at)
		t.delays.Record(to - at)
	}
}

func (w *window) longest(span, now time.Duration) (longest time.Duration) {
	start := windowStart(span, now)
	for i := range w {
		if w[i].second >= start {
			longest = max(longest, w[i].longest)
		}
	}
	return longest
}

// read includes a hold that is under way.
func (w *window) read(span, heldSince, now time.Duration, underWay *phaseTimes) Recent {
	var all tally
	start := windowStart(span, now)
	all.add(heldSince, now, start, now, underWay)
	for i := range w {
		t := &w[i]
		if t.second < start {
			continue
		}
		all.longest, all.waited = max(all.longest, t.longest), all.waited+t.waited
		for phase, d := range t.phases {
			all.phases[phase] += d
		}
		all.delays.Add(t.delays, 1)
	}
	arrivals := max(probesBefore(now)-probesBefore(start), 1)
	delayed := all.delays.Count()
	prompt := max(arrivals-delayed, 0) // those that met a sleeping loop
	quantile := func(q float64) time.Duration { return all.delays.at(rank(q, prompt+delayed) - prompt) }
	return Recent{
		Window: now - start, Phases: all.phases,
		Mean: time.Duration(all.waited / float64(arrivals)), P50: quantile(0.5), P90: quantile(0.9), P99: quantile(0.99), Max: all.longest,
	}
}
