package doctor

import (
	"fmt"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	// oftenLate is the share of the watch for which a loop must be late to have a fault, unless it stalls.
	oftenLate = 0.05
	// mostlyOnTime is the share below which that fault is mild.
	mostlyOnTime = 0.2
	// longHold is more than the collector or a shortage of processors makes of a quick callback.
	longHold = 500 * time.Millisecond
	// heavyHandler is the mean time on the loop from which a route is to blame for its lateness.
	heavyHandler = 5 * time.Millisecond
	fullyBusy    = 0.8
)

// lateBecause returns the one fault that best explains why a loop was late, if it was.
func (e *diagnosis) lateBecause(l *loop) Fault {
	p, culpable := l.process, l.callbackStalls()
	held := sum(culpable, func(s stall) time.Duration { return s.watched })
	collecting := e.found(p, gcPressure) || e.found(p, memoryPressure) && p.collectsHard()
	switch {
	case peak(culpable, func(s stall) time.Duration { return s.Duration }) >= longHold && held >= l.starvedTime()/3:
		return blockedLoop
	case collecting:
		return noFault
	case len(culpable) > 0 && held >= l.starvedTime():
		return blockedLoop
	case l.lateShare() < oftenLate:
		return noFault
	case l.starvedTime() >= l.late/2:
		return cpuStarvation
	case len(l.heavyRoutes()) > 0:
		return blockedLoop
	case p.served() < 0.5 || p.crowded():
		return cpuStarvation
	case l.busyShare() >= fullyBusy && last(l.readings).Loop.Held < longHold:
		return overloadedLoop
	case l.busy >= l.late:
		return blockedLoop
	}
	return cpuStarvation
}

// lateLoops returns those that fault made late, the worst first.
func (e *diagnosis) lateLoops(fault Fault) []*loop {
	return ranked(where(e.loops, func(l *loop) bool { return e.lateBecause(l) == fault }), func(l *loop) time.Duration { return l.late })
}

func (l *loop) callbackStalls() []stall {
	return where(l.stalls, func(s stall) bool { return !l.process.starvedIn(s) })
}

func (l *loop) starvedStalls() []stall { return where(l.stalls, l.process.starvedIn) }

// starvedIn also acquits a callback that the kernel kept waiting, which the watchdog can mistake when it is starved too.
func (p *process) starvedIn(s stall) bool {
	doubtful := scaled(s.Duration, p.served()) < lateLag || s.Callback == "" && p.served() < 0.5
	return s.Cause == metrics.Starved || doubtful && p.runDelay >= s.watched
}

// starvedTime takes the greater of two meters, since a stall in its sleep is in both.
func (l *loop) starvedTime() time.Duration {
	return max(l.starved, sum(l.starvedStalls(), func(s stall) time.Duration { return s.watched }))
}

// heavyRoutes returns those whose handlers' time on the loop accounts for its lateness.
func (l *loop) heavyRoutes() []route {
	heavy := where(l.routes, func(r route) bool { return scaled(r.mean(metrics.Running), l.process.served()) >= heavyHandler })
	if seconds(sum(heavy, func(r route) float64 { return r.on[metrics.Running].spent })) < l.late/2 {
		return nil
	}
	return heavy
}

func (l *loop) describeLag() string {
	return fmt.Sprintf("Worker %d: input waited over %v for %s of the watch, and up to %s. The loop was %s busy.",
		l.id, lateLag, percent(l.lateShare()), brief(l.worstLag), percent(l.busyShare()))
}
