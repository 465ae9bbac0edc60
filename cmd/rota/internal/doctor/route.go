package doctor

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const activities = metrics.Running + 1

// route is what the requests of one pattern did during the watch, on one loop or several.
type route struct {
	name string
	// latency is of the requests that ended, and refused counts the 429s and 503s among them.
	latency      metrics.Histogram
	distribution metrics.Distribution
	refused      int64
	shed         map[metrics.ShedReason]int64
	earlier      int64 // requests that ended before the watch
	on           [activities]activity
}

// activity is a route's time on one kind of thing.
type activity struct {
	// spent is by the requests that ended, and spentEarlier by those before the watch.
	spent, spentEarlier float64
	// ended and waiting are both the mean number of requests that were at it: the
	// first from those that ended, and the second from those seen under way.
	ended, waiting float64
	longest        time.Duration // of those under way
}

func routesOf(readings []workerAt, span time.Duration) []route {
	routes := each(slices.Sorted(maps.Keys(last(readings).Routes)), func(name string) route {
		return routeOf(name, each(readings, func(w workerAt) metrics.Route { return w.Routes[name] }), span)
	})
	return where(routes, func(r route) bool { return r.count() > 0 || r.underWay() })
}

func routeOf(name string, readings []metrics.Route, span time.Duration) route {
	r := route{name: name, distribution: last(readings).Distribution.Since(readings[0].Distribution)}
	for status, latency := range last(readings).Latency {
		before := readings[0].Latency[status]
		latency.Add(before, -1)
		r.latency.Add(latency, 1)
		r.earlier += before.Count()
		if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
			r.refused += latency.Count()
		}
	}
	r.shed = countsSince(last(readings).Shed, readings[0].Shed)
	for kind := range activities {
		key := kind.String()
		spent := growth(readings, func(r metrics.Route) float64 { return r.Spent[key] })
		r.on[kind] = activity{
			spent: spent, spentEarlier: readings[0].Spent[key], ended: ratio(spent, span.Seconds()),
			waiting: mean(readings, func(r metrics.Route) int64 { return r.Waiting[key].Count }),
			longest: peak(readings, func(r metrics.Route) time.Duration { return r.Waiting[key].Longest }),
		}
	}
	return r
}

// countsSince returns how much each count has grown.
func countsSince[K comparable](now, before map[K]int64) map[K]int64 {
	grown := map[K]int64{}
	for key, n := range now {
		grown[key] = max(n-before[key], 0)
	}
	return grown
}

// merged adds up the routes that have one name.
func merged(routes []route) []route {
	byName := map[string]route{}
	for _, r := range routes {
		other := byName[r.name]
		r.latency.Add(other.latency, 1)
		other.distribution.Add(r.distribution, 1)
		r.distribution = other.distribution
		r.refused += other.refused
		r.earlier += other.earlier
		r.shed = maps.Clone(r.shed)
		for reason, n := range other.shed {
			r.shed[reason] += n
		}
		for kind, b := range other.on {
			a := r.on[kind]
			r.on[kind] = activity{a.spent + b.spent, a.spentEarlier + b.spentEarlier, a.ended + b.ended, a.waiting + b.waiting, max(a.longest, b.longest)}
		}
		byName[r.name] = r
	}
	return each(slices.Sorted(maps.Keys(byName)), func(name string) route { return byName[name] })
}

// routesOn returns the routes of some loops, added up.
func routesOn(loops []*loop) []route {
	return merged(slices.Concat(each(loops, func(l *loop) []route { return l.routes })...))
}

// mostAt adds up the routes, and puts those with the most requests at an activity first.
func mostAt(kind metrics.Activity, routes []route) []route {
	return ranked(merged(routes), func(r route) float64 { return r.on[kind].crowd() })
}

// crowd is the mean number of requests that were at it.
func (a activity) crowd() float64 { return max(a.ended, a.waiting) }

func (r route) count() int64 { return r.latency.Count() }

func (r route) underWay() bool {
	return peak(r.on[:], func(a activity) float64 { return a.waiting }) > 0
}

func (r route) mean(kind metrics.Activity) time.Duration {
	return seconds(ratio(r.on[kind].spent, float64(r.count())))
}

func (r route) meanEarlier(kind metrics.Activity) time.Duration {
	return seconds(ratio(r.on[kind].spentEarlier, float64(r.earlier)))
}

func (r route) share(kind metrics.Activity) float64 { return ratio(r.on[kind].spent, r.latency.Sum) }

// p99 gives only a bound if a worker of an older release has counted requests in no distribution.
func (r route) p99() string {
	if r.distribution.Count() != r.count() {
		return fmt.Sprint("within ", ceiling(r.latency, 0.99))
	}
	return threeDigits(r.distribution.Quantile(0.99))
}

// mounts reports whether other's requests may have r's pattern while they are under way.
func (r route) mounts(other route) bool {
	_, path, _ := strings.Cut(r.name, "/")
	_, otherPath, _ := strings.Cut(other.name, "/")
	return strings.HasSuffix(r.name, "/") && r.name != other.name && strings.HasPrefix(otherPath, path)
}

// describing returns the evidence of a route's time on an activity. doing is as "waiting for a permit".
func describing(kind metrics.Activity, doing string) func(route) string {
	return func(r route) string {
		var facts []string
		on := r.on[kind]
		if on.spent > 0 {
			facts = append(facts, fmt.Sprintf("%s spent a mean of %s %s, %s of the latency (p99 %s)",
				counted(r.count(), "request"), brief(r.mean(kind)), doing, percent(r.share(kind)), r.p99()))
		}
		if on.spent > 0 && r.earlier >= usualCount && r.mean(kind) >= 2*r.meanEarlier(kind) {
			facts = append(facts, "before the watch that was "+brief(r.meanEarlier(kind)))
		}
		if on.longest > 2*r.mean(kind) {
			facts = append(facts, fmt.Sprintf("a mean of %.1f under way were %s, one of them for %s", on.waiting, doing, brief(on.longest)))
		}
		if r.refused > 0 {
			facts = append(facts, fmt.Sprintf("%d got 429 or 503", r.refused))
		}
		return r.name + ": " + strings.Join(facts, "; ") + "."
	}
}
