package metrics

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
)

// MostStatuses bounds a route's labels, as a proxy answers with whatever status it was given.
const MostStatuses = 16

// StandsApart reports whether alerts need status, so that it has a label even beyond MostStatuses.
func StandsApart(status int) bool {
	return status == 200 || status == 429 || status >= 499 && status <= 504
}

// ShedReason is where the work of a route was queueing when admission refused a request, or else [ShedAbandoned].
type ShedReason string

// The reasons.
const (
	ShedLoop       ShedReason = "loop"
	ShedSlices     ShedReason = "slices"
	ShedPool       ShedReason = "pool"
	ShedGoroutines ShedReason = "goroutines"
	ShedDependency ShedReason = "dependency"
	ShedMemory     ShedReason = "memory"    // waiting requests held too much of it
	ShedAbandoned  ShedReason = "abandoned" // its client had given up
)

// RequestMeter measures one loop's requests.
type RequestMeter struct {
	HTTP2 HTTP2Meter

	mu      sync.Mutex
	routes  meters[routeMeter]
	waiting list.List[*Timeline]

	lastName string // spares a run of like requests the look-up
	last     *routeMeter
}

type routeMeter struct {
	statuses []statusMeter
	all      Distribution
	spent    [activities]float64 // nanoseconds
	shed     map[ShedReason]int64
}

type statusMeter struct {
	status  int
	latency Histogram
}

func (m *RequestMeter) record(route string, status int, spent *[activities]time.Duration) {
	m.mu.Lock()
	if m.last == nil || route != m.lastName {
		m.lastName, m.last = route, m.routes.get(cmp.Or(route, NoRoute))
	}
	var latency time.Duration
	last := m.last
	for activity, d := range spent {
		if d != 0 { // most requests never wait
			latency += d
			last.spent[activity] += float64(d)
		}
	}
	last.latency(status).Record(latency)
	last.all.Record(latency)
	m.mu.Unlock()
}

// Shed counts a request that admission refused or cancelled. Its status is recorded as any other's.
func (m *RequestMeter) Shed(route string, reason ShedReason) {
	m.mu.Lock()
	defer m.mu.Unlock()
	meter := m.routes.get(cmp.Or(route, NoRoute))
	if meter.shed == nil {
		meter.shed = map[ShedReason]int64{}
	}
	meter.shed[reason]++
}

func (r *routeMeter) latency(status int) *Histogram {
	for i := range r.statuses {
		if r.statuses[i].status == status {
			return &r.statuses[i].latency
		}
	}
	if len(r.statuses) >= MostStatuses && status != 0 && !StandsApart(status) {
		return r.latency(0)
	}
	r.statuses = append(r.statuses, statusMeter{status: status})
	return &r.statuses[len(r.statuses)-1].latency
}

// Answered counts the requests of all routes. It is safe from any goroutine.
func (m *RequestMeter) Answered() (total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, route := range m.routes {
		for i := range route.statuses {
			total += route.statuses[i].latency.Count()
		}
	}
	return total
}

// Read returns the routes, as at now on the loop's clock. It is safe from any goroutine.
func (m *RequestMeter) Read(now time.Duration) map[string]Route {
	m.mu.Lock()
	defer m.mu.Unlock()
	waits := map[*routeMeter]*[activities]Waiting{}
	for _, t := range m.waiting.Values() {
		route := m.routes.get(cmp.Or(t.route, NoRoute))
		if waits[route] == nil {
			waits[route] = new([activities]Waiting)
		}
		w := &waits[route][t.awaits()]
		w.Count, w.Longest = w.Count+1, max(w.Longest, t.spent[t.activity]+now-t.since)
	}
	routes := make(map[string]Route, len(m.routes))
	for name, meter := range m.routes {
		routes[name] = meter.read(cmp.Or(waits[meter], new([activities]Waiting)))
	}
	return routes
}

func (r *routeMeter) read(waits *[activities]Waiting) Route {
	route := Route{Latency: map[int]Histogram{}, Distribution: r.all.Clone(), Spent: map[string]float64{}, Waiting: map[string]Waiting{}}
	route.Shed = maps.Clone(r.shed)
	for _, s := range r.statuses {
		route.Latency[s.status] = s.latency
	}
	for activity := range activities {
		route.Spent[activity.String()] = r.spent[activity] / float64(time.Second)
		if waits[activity].Count > 0 {
			route.Waiting[activity.String()] = waits[activity]
		}
	}
	return route
}
