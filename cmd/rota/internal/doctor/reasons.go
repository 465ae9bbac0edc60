package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rota/rota/internal/metrics"
)

// reasons counts events by the reason that the service gives, which may be one of a later release.
type reasons map[string]int64

// plus returns r with what each counter gained. It may change r.
func (r reasons) plus(before, after map[string]int64) reasons {
	if r == nil {
		r = reasons{}
	}
	for reason, n := range after {
		if n > before[reason] {
			r[reason] += n - before[reason]
		}
	}
	return r
}

func (r reasons) total() int64 {
	return sum(slices.Collect(maps.Values(r)), func(n int64) int64 { return n })
}

func (r reasons) of(wanted ...fmt.Stringer) int64 {
	return sum(wanted, func(reason fmt.Stringer) int64 { return r[reason.String()] })
}

// String lists them as "7 timeout, 2 connect".
func (r reasons) String() string {
	return strings.Join(each(byCount(r), func(reason string) string { return fmt.Sprint(r[reason], " ", reason) }), ", ")
}

// remedies returns the advice for each reason that occurred, the commonest first.
func (r reasons) remedies(advice map[string]string) []string {
	known := where(byCount(r), func(reason string) bool { return advice[reason] != "" })
	return each(known, func(reason string) string { return advice[reason] })
}

// acrossProcesses adds up what the meters of each name counted during the watch, and returns the sums in the order of their names.
func acrossProcesses[M, S any](e *diagnosis, meters func(metrics.Process) map[string]M, add func(sum *S, name string, before, after M)) []*S {
	byName := map[string]*S{}
	for _, p := range e.processes {
		for name, after := range meters(last(p.readings)) {
			if byName[name] == nil {
				byName[name] = new(S)
			}
			add(byName[name], name, meters(p.baseline())[name], after)
		}
	}
	return each(slices.Sorted(maps.Keys(byName)), func(name string) *S { return byName[name] })
}
