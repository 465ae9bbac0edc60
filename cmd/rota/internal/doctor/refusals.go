package doctor

// This file tells of the requests that admission or a rate refused.

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rota/rota/internal/metrics"
)

var shedReasons = map[metrics.ShedReason]struct{ because, remedy string }{
	metrics.ShedLoop:       {"as its work queued for a loop", "Add Workers and cores, or make the route cheaper. A CPU profile, from --profile DIR, shows how."},
	metrics.ShedSlices:     {"as its sliced jobs queued", "Add Workers and cores, or make the jobs cheaper. A CPU profile, from --profile DIR, shows how."},
	metrics.ShedPool:       {"as its calls queued for a pool", "Give the pool more places if its calls wait, or the service more cores if they compute."},
	metrics.ShedGoroutines: {"as its http.Handlers queued for a processor", "Add cores, or make the handler cheaper. A CPU profile, from --profile DIR, shows how."},
	metrics.ShedDependency: {"as what it awaits fell behind", "Give what the route awaits more capacity. A server.Guard with its limit finds the excess sooner."},
	metrics.ShedMemory:     {"as waiting requests held half of the memory", "Raise the memory limit, or bound the routes that wait with server.Guard."},
	metrics.ShedAbandoned:  {"as their clients had given up", "Clients give up before the route answers: make it quicker, or bound it with server.Guard."},
}

// byCount lists the keys that have a count, the largest first.
func byCount[K ~string](counts map[K]int64) []K {
	keys := where(slices.Sorted(maps.Keys(counts)), func(key K) bool { return counts[key] > 0 })
	return ranked(keys, func(key K) float64 { return float64(counts[key]) })
}

func (r route) shedCount() int64 {
	return sum(slices.Collect(maps.Values(r.shed)), func(n int64) int64 { return n })
}

func (r route) describeShed() string {
	parts := each(byCount(r.shed), func(reason metrics.ShedReason) string {
		if known, ok := shedReasons[reason]; ok {
			return fmt.Sprintf("%d %s", r.shed[reason], known.because)
		}
		return fmt.Sprintf("%d for %q", r.shed[reason], reason) // of a later release
	})
	return fmt.Sprintf("%s: shed %s.", r.name, strings.Join(parts, ", and "))
}

func (e *diagnosis) findShedding() {
	all := e.allRoutes()
	routes := ranked(where(all, func(r route) bool { return r.shedCount() > 0 }), func(r route) float64 { return float64(r.shedCount()) })
	if len(routes) == 0 {
		return
	}
	shed, worst := sum(routes, route.shedCount), routes[0]
	f := Finding{
		Fault:    shedding,
		Summary:  fmt.Sprintf("More arrives than can be served: %s got 503, most of them for %s.", counted(shed, "request"), worst.name),
		Evidence: listed(routes, route.describeShed),
		mild:     ratio(shed, sum(all, route.count)) < tail,
	}
	if known, ok := shedReasons[byCount(worst.shed)[0]]; ok {
		f.Remedy = []string{known.remedy}
	}
	f.Remedy = append(f.Remedy, "ShedFirst, ShedLast and NeverShed choose which routes give way.")
	e.report(f)
}

// rate is what the limiters of one name did during the watch, in all processes.
type rate struct {
	name                                 string
	limit                                float64
	allowed, refused, evicted, fallbacks int64
}

func (e *diagnosis) rates() []*rate {
	return acrossProcesses(e, func(p metrics.Process) map[string]metrics.Rate { return p.Rates }, (*rate).add)
}

func (r *rate) add(name string, before, after metrics.Rate) {
	r.name, r.limit = name, after.Limit
	r.allowed += after.Allowed - before.Allowed
	r.refused += after.Refused - before.Refused
	r.evicted += after.Evicted - before.Evicted
	r.fallbacks += after.Fallbacks - before.Fallbacks
}

func (r *rate) describe() string {
	text := fmt.Sprintf("Rate %q, of %g a second: %d were allowed, and %d refused.", r.name, r.limit, r.allowed, r.refused)
	if r.evicted > 0 {
		text += fmt.Sprintf(" It forgot %s early, for want of room.", counted(r.evicted, "key"))
	}
	return text
}

func (e *diagnosis) findRateLimit() {
	refusing := where(e.rates(), func(r *rate) bool { return r.refused > 0 && ratio(r.refused, r.allowed+r.refused) >= tail })
	rates := ranked(refusing, func(r *rate) float64 { return float64(r.refused) })
	if len(rates) == 0 {
		return
	}
	worst := rates[0]
	e.report(Finding{
		Fault:    rateLimit,
		Summary:  fmt.Sprintf("The rate %q refused %s of its calls.", worst.name, percent(ratio(worst.refused, worst.allowed+worst.refused))),
		Evidence: listed(rates, (*rate).describe),
		Remedy:   []string{"That may be what it is for. If not, raise the rate, or have clients heed Retry-After."},
		mild:     true,
	})
}

func (e *diagnosis) findRateFallback() {
	rates := ranked(where(e.rates(), func(r *rate) bool { return r.fallbacks > 0 }), func(r *rate) int64 { return r.fallbacks })
	if len(rates) == 0 {
		return
	}
	worst := rates[0]
	e.report(Finding{
		Fault:   rateFallback,
		Summary: fmt.Sprintf("Redis gave the rate %q no answer, so each instance allows the whole rate by itself.", worst.name),
		Evidence: listed(rates, func(r *rate) string {
			return fmt.Sprintf("Rate %q, of %g a second: %d of %s were allowed without Redis.", r.name, r.limit, r.fallbacks, counted(r.allowed+r.refused, "call"))
		}),
		Remedy: []string{"Check that Redis is running and reachable, and neither full nor read-only. If it is only far away, raise RateTimeout."},
		mild:   ratio(worst.fallbacks, worst.allowed) < tail,
	})
}
