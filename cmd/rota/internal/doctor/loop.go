package doctor

import (
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	// lateLag is well above what a kernel's time slices cost a loop on a busy machine.
	lateLag = 25 * time.Millisecond
	// lagPeriod is the time that one count of the lag histogram stands for.
	lagPeriod = time.Millisecond
)

type workerAt struct {
	metrics.Worker
	uptime time.Duration
}

// loop is what one loop did during the watch.
type loop struct {
	process  *process
	id       int
	readings []workerAt

	span, busy, starved time.Duration
	// late is for how long arriving input would have waited more than lateLag.
	late              time.Duration
	meanLag, worstLag time.Duration
	stalls            []stall
	routes            []route
}

// stall is one that was under way during the watch.
type stall struct {
	metrics.Stall
	watched time.Duration
}

// measure is given the service's totals from the start and the end of the watch.
func (l *loop) measure(before, after metrics.Totals) {
	l.span = growth(l.readings, func(w workerAt) time.Duration { return w.uptime })
	l.busy = growth(l.readings, func(w workerAt) time.Duration { return w.Loop.Busy })
	l.starved = growth(l.readings, func(w workerAt) time.Duration { return w.Loop.Starved })
	counts := l.readings
	if l.process.startedInWatch { // so it did all that it has counted during the watch
		counts = slices.Concat([]workerAt{{}}, counts)
	}
	l.stalls, l.routes = stallsOf(counts, l.lastStalls(after)), routesOf(counts, l.span)
	for i := range l.routes {
		l.routes[i].addBaseline(before)
	}

	// The histogram learns of a hold only when it ends.
	now := last(l.readings).Loop
	held := func(w workerAt) time.Duration { return w.Loop.Held }
	lag := now.Lag
	lag.Add(l.readings[0].Loop.Lag, -1)
	l.late = min(time.Duration(above(lag, lateLag))*lagPeriod+max(now.Held-lateLag, 0), l.span)
	l.meanLag = max(seconds(ratio(lag.Sum, float64(lag.Count()))), time.Duration(mean(l.readings, held)))
	longestHold := now.Holds.Since(l.readings[0].Loop.Holds).Quantile(1)
	if now.Holds.Count() == 0 { // an older release gives only a bound
		longestHold = min(ceiling(lag, 1), now.MinuteMax)
	}
	l.worstLag = max(longestHold, peak(l.readings, held))

	// Nor does it learn of a process that was stopped while its loop slept with no timer.
	l.late = max(l.late, min(sum(l.stalls, func(s stall) time.Duration { return max(s.watched-lateLag, 0) }), l.span))
	l.worstLag = max(l.worstLag, peak(l.stalls, func(s stall) time.Duration { return s.Duration }))
}

func stallsOf(readings []workerAt, final []metrics.Stall) []stall {
	latest := map[int64]stall{}
	for _, w := range readings {
		for _, s := range w.RecentStalls {
			latest[s.Number] = stall{s, s.Duration}
		}
	}
	for _, s := range final {
		latest[s.Number] = stall{s, s.Duration}
	}
	for _, old := range readings[0].RecentStalls {
		if s := latest[old.Number]; old.Ongoing {
			latest[old.Number] = stall{s.Stall, s.Duration - old.Duration}
		} else {
			delete(latest, old.Number)
		}
	}
	return each(slices.Sorted(maps.Keys(latest)), func(number int64) stall { return latest[number] })
}

func (l *loop) lateShare() float64 { return ratio(l.late, l.span) }
func (l *loop) busyShare() float64 { return ratio(l.busy, l.span) }

// inflation is the most that the loop's lateness can have added to a request's wait for something else.
func (l *loop) inflation() time.Duration { return l.worstLag * 3 / 2 }

// busiestPhase counts only the turns that have ended.
func (l *loop) busiestPhase() string {
	spent := func(phase metrics.Phase) time.Duration {
		return growth(l.readings, func(w workerAt) time.Duration { return w.Loop.Phases[phase.String()] })
	}
	busiest := metrics.Poll
	for phase := range metrics.Asleep {
		if spent(phase) > spent(busiest) {
			busiest = phase
		}
	}
	return busiest.String()
}
