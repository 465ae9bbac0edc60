package observe

import (
	"strconv"
	"sync"

	"github.com/rota/rota/internal/metrics"
)

// labels bounds the values of all workers together, past ones too. Each has bounded only its own.
// A value that was admitted or refused stays so, or a counter would fall.
type labels struct {
	mu    sync.Mutex
	taken map[scope]map[string]bool
}

// scope is a label, and for some the route or the pool within which it is bounded.
type scope struct{ label, within string }

func (l *labels) name(in scope, name string) string {
	if name == metrics.NoRoute || name == metrics.Other {
		return name
	}
	return l.admit(in, name, metrics.MostNames)
}

// status returns code, or 0 for one beyond the bound.
func (l *labels) status(route string, code int) int {
	if code == 0 || metrics.StandsApart(code) || l.admit(scope{"status", route}, strconv.Itoa(code), metrics.MostStatuses) != metrics.Other {
		return code
	}
	return 0
}

// route returns r with the name and the statuses that it counts under.
func (l *labels) route(pattern string, r metrics.Route) (string, metrics.Route) {
	name, byStatus := l.name(scope{label: "route"}, pattern), map[int]metrics.Histogram{}
	for code, h := range r.Latency {
		status := l.status(name, code)
		h.Add(byStatus[status], 1)
		byStatus[status] = h
	}
	r.Latency = byStatus
	return name, r
}

func (l *labels) admit(in scope, value string, most int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.taken[in] == nil {
		l.taken[in] = map[string]bool{}
	}
	if !l.taken[in][value] && len(l.taken[in]) >= most {
		return metrics.Other
	}
	l.taken[in][value] = true
	return value
}
