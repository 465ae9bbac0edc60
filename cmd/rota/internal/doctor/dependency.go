package doctor

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	slowWait = 100 * time.Millisecond
	// stuckWait is for a request that has not ended.
	stuckWait = time.Second
	// A wait is also slow at slowdown times its usual mean, if usualCount requests have shown what that is.
	slowdown   = 4
	usualCount = 100
)

// slowAt returns the routes that spent longer on an activity than the lateness of their loops explains.
func (p *process) slowAt(kind metrics.Activity, slow time.Duration) (routes []route) {
	for _, l := range p.loops {
		routes = append(routes, where(l.routes, func(r route) bool {
			mean := r.mean(kind) - l.inflation()
			jumped := mean >= slow/4 && r.earlier >= usualCount && mean >= slowdown*r.meanEarlier(kind)
			return (mean >= slow || jumped) && r.share(kind) >= 0.1 || r.slowInItsTail(kind, slow+l.inflation()) || l.stuck(r, kind)
		})...)
	}
	return merged(routes)
}

// slowInItsTail finds a few slow requests among many, which hardly move the mean.
func (r route) slowInItsTail(kind metrics.Activity, slow time.Duration) bool {
	i, _ := slices.BinarySearch(metrics.Bounds[:], slow)
	return i < len(metrics.Bounds) && r.share(kind) >= 0.5 && ratio(above(r.latency, metrics.Bounds[i]), r.count()) >= tail
}

// stuck leaves out a mount's requests if those that ended, under their own patterns, took as long.
func (l *loop) stuck(r route, kind metrics.Activity) bool {
	// A stream's brief waits add up over the hours, but it is seldom seen in one.
	wait := r.on[kind].longest - l.inflation()
	return wait >= stuckWait && r.on[kind].waiting >= 0.1 && !slices.ContainsFunc(l.process.routes, func(inner route) bool {
		return r.mounts(inner) && inner.share(kind) >= tail && wait < 2*ceiling(inner.latency, 1)
	})
}

// slowWaits splits the routes that are slow off their loops into those that compute there and those that wait.
// No meter tells them apart, so the process's unexplained demand for processors goes to the routes that fit it best.
func (p *process) slowWaits() (computing, waiting []route) {
	slow := p.slowAt(metrics.Dependency, slowWait)
	if !p.computesOffLoop() {
		return nil, slow
	}
	crowd := func(r route) float64 { return r.on[metrics.Dependency].crowd() }
	quick := where(p.routes, func(r route) bool {
		return !slices.ContainsFunc(slow, func(s route) bool { return s.name == r.name })
	})
	demand := ratio(ratio(p.offLoopCPU(), p.span), p.served()) + p.runnable()
	if !p.crowded() { // when processors are scarce, even quick handlers mostly wait for one
		demand -= sum(quick, func(r route) float64 { return r.on[metrics.Dependency].ended })
	}
	left := demand
	byFit := ranked(slow, func(r route) float64 { return -math.Abs(crowd(r) - demand) })
	for _, r := range preferring(byFit, route.mounted) {
		if left >= max(demand/2, 0.25) && crowd(r) <= 2*left && (r.mounted() || crowd(r) >= left/2 && len(computing) == 0) {
			computing, left = append(computing, r), left-crowd(r)
		} else {
			waiting = append(waiting, r)
		}
	}
	return computing, waiting
}

// mounted reports whether it looks like an http.Handler's, whose requests wait under the pattern of a subtree.
func (r route) mounted() bool { return strings.HasSuffix(r.name, "/") || !r.underWay() }

func (e *diagnosis) findSlowDependency() {
	var routes []route
	var calls []queue
	var upstreams []*upstream
	for _, p := range e.processes {
		_, waiting := p.slowWaits()
		routes = append(routes, where(waiting, func(r route) bool {
			// Goroutines that allocate are made to help the collector.
			assists := p.collectsHard() && r.mounted() && max(r.mean(metrics.Dependency), r.on[metrics.Dependency].longest) < stuckWait
			return !assists && !e.queues(p, r)
		})...)
		if !e.found(p, poolQueue, cpuStarvation) {
			calls = append(calls, p.slowCalls()...)
		}
	}
	f := Finding{Fault: slowDependency, Remedy: []string{
		"The time goes outside Rota, so look at what is awaited: a database, another service, a timer.",
		"Meanwhile give the call a deadline, and bound its callers with server.Guard or a pool of its own, so that they cannot pile up.",
	}}
	switch routes = mostAt(metrics.Dependency, routes); {
	case len(routes) > 0:
		wait := routes[0].mean(metrics.Dependency)
		if wait < slowWait/4 {
			wait = max(wait, routes[0].on[metrics.Dependency].longest)
		}
		f.Summary = routes[0].name + " waits " + brief(wait) + " for something outside the loop."
		upstreams = where(e.upstreams(), func(u *upstream) bool { return u.wait() >= min(wait, slowWait)/2 })
		if len(upstreams) > 0 {
			f.Summary += " The upstream " + upstreams[0].name + " takes " + brief(upstreams[0].wait()) + "."
		}
	case len(calls) > 0 && len(routesOn(e.loops)) == 0: // a TCP service has no routes to show it
		f.Summary = "The offloaded call " + calls[0].name + " takes " + brief(calls[0].hold) + "."
	default:
		return
	}
	f.Evidence = slices.Concat(listed(routes, describing(metrics.Dependency, "awaiting")),
		listed(upstreams, (*upstream).describe), listed(calls, queue.describeCall))
	e.report(f)
}

func (p *process) slowCalls() (calls []queue) {
	pools := last(p.readings).Pools
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if !pools[name].CPU {
			calls = append(calls, where(p.calls(name), func(q queue) bool { return q.hold >= slowWait })...)
		}
	}
	return calls
}
