package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/metrics"
)

// upstream is what the calls of all processes to one address did during the watch.
type upstream struct {
	name                string
	waiting, connecting []metrics.Occupancy // their sums, at the start and at the end
	failures            map[string]int64
}

// upstreams returns those that were called, the longest waited for first.
func (e *diagnosis) upstreams() []*upstream {
	byName := map[string]*upstream{}
	for _, p := range e.processes {
		for name, after := range last(p.readings).Upstreams {
			if byName[name] == nil {
				byName[name] = &upstream{name, make([]metrics.Occupancy, 2), make([]metrics.Occupancy, 2), map[string]int64{}}
			}
			byName[name].add(p.readings[0].Upstreams[name], after)
		}
	}
	all := each(slices.Sorted(maps.Keys(byName)), func(name string) *upstream { return byName[name] })
	return ranked(where(all, func(u *upstream) bool { return u.calls() > 0 }), (*upstream).waited)
}

func (u *upstream) add(before, after metrics.Upstream) {
	for i, reading := range []metrics.Upstream{before, after} {
		u.waiting[i], u.connecting[i] = u.waiting[i].Plus(reading.Waiting), u.connecting[i].Plus(reading.Connecting)
	}
	for reason, n := range after.Failures {
		if n > before.Failures[reason] {
			u.failures[reason] += n - before.Failures[reason]
		}
	}
}

func (u *upstream) calls() int64 {
	n, _ := stay(u.waiting)
	return n
}

func (u *upstream) wait() time.Duration {
	_, wait := stay(u.waiting)
	return wait
}

func (u *upstream) waited() float64 { return u.waiting[1].Seconds - u.waiting[0].Seconds }

func (u *upstream) failing() bool { return len(u.failures) > 0 }

func (u *upstream) describe() string {
	text := fmt.Sprintf("Upstream %s: %s waited a mean of %s", u.name, counted(u.calls(), "call"), brief(u.wait()))
	if share := ratio(u.connecting[1].Seconds-u.connecting[0].Seconds, u.waited()); share >= 0.1 {
		text += ", " + percent(share) + " of it for a connection"
	}
	if !u.failing() {
		return text + "."
	}
	return text + ". Failures: " + strings.Join(each(slices.Sorted(maps.Keys(u.failures)), func(reason string) string {
		return fmt.Sprint(u.failures[reason], " ", reason)
	}), ", ") + "."
}
