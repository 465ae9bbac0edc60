package doctor

// This file reads the service's totals, which outlast the workers that counted them.

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

// totalsOf gives empty ones for a release that sends none.
func totalsOf(s metrics.Snapshot) metrics.Totals {
	if s.Totals == nil {
		return metrics.Totals{}
	}
	return *s.Totals
}

// allRoutes returns the whole service's, with what workers answered just before they ended.
func (e *diagnosis) allRoutes() []route {
	first, now := e.snapshots[0], last(e.snapshots)
	restarted := len(e.all) == 0 || e.all[0].exited // the first process is the primary, or the only one
	if first.Totals == nil || now.Totals == nil || restarted {
		return routesOn(e.loops)
	}
	routes := each(slices.Sorted(maps.Keys(now.Totals.Routes)), func(name string) route {
		return routeOf(name, []metrics.Route{first.Totals.Routes[name], now.Totals.Routes[name]}, e.elapsed)
	})
	return where(routes, func(r route) bool { return r.count() > 0 })
}

// addBaseline gives a route that is new to its loop, as after a reload, the service's past to be compared with.
func (r *route) addBaseline(before metrics.Totals) {
	past, known := before.Routes[r.name]
	if !known || r.earlier >= usualCount {
		return
	}
	r.earlier = answered(past)
	for kind := range activities {
		r.on[kind].spentEarlier = past.Spent[kind.String()]
	}
}

func answered(r metrics.Route) int64 {
	return sum(slices.Collect(maps.Values(r.Latency)), func(h metrics.Histogram) int64 { return h.Count() })
}

// lastStalls returns what a loop whose process has ended said last of its stalls.
func (l *loop) lastStalls(now metrics.Totals) []metrics.Stall {
	own := where(now.PastStalls, func(s metrics.PastStall) bool { return l.process.exited && s.PID == l.process.pid && s.Worker == l.id })
	return each(own, func(s metrics.PastStall) metrics.Stall { return s.Stall })
}

// history tells of the time since the service began.
func (e *diagnosis) history() []string {
	totals := last(e.snapshots).Totals
	if totals == nil {
		return nil
	}
	requests := sum(slices.Collect(maps.Values(totals.Routes)), answered)
	stalls := sum(slices.Collect(maps.Values(totals.Stalls)), func(n int64) int64 { return n })
	hangs := where(totals.PastStalls, func(s metrics.PastStall) bool { return s.Unfinished })
	slices.Reverse(hangs)
	return append([]string{fmt.Sprintf("Since the service started: %s and %s.", counted(requests, "request"), counted(stalls, "stall"))},
		listed(hangs, describeHang)...)
}

func describeHang(s metrics.PastStall) string {
	text := fmt.Sprintf("Worker %d (PID %d) ended in a stall that began at %s. %s had held it for at least %s.",
		s.Worker, s.PID, s.Began.Local().Format(time.DateTime), stall{Stall: s.Stall}.place(), brief(s.Duration))
	if s.Stack != "" {
		text += " The dashboard has the stack."
	}
	return text
}
