package scheduler

import (
	"cmp"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
)

// CallOption describes an offloaded call.
type CallOption struct{ name string }

// Named gives a call a name, such as "db.query", for [OffloadStats] and for metrics. The default
// is that of its function. A pool keeps 256 names apart, and counts any more as "other".
func Named(name string) CallOption { return CallOption{strings.TrimSpace(name)} }

func callName[F any](fn F, options []CallOption) (name string) {
	for _, o := range options {
		name = cmp.Or(o.name, name)
	}
	if name != "" {
		return name
	}
	return path.Base(runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name())
}

// CallStats is what the offloaded calls of one name have done since the process began.
type CallStats struct {
	// Pool is "blocking", "files", "cpu" or a [PoolConfig.Name].
	Pool, Name string
	// Queued is the wait for a place in the pool, and Resuming the wait for the loop to take the result.
	Queued, Running, Resuming CallStage
	// Refused counts those that found the queue full.
	Refused int64
}

// CallStage is one part of offloaded calls' way.
type CallStage struct {
	// Now is how many are in it, and Entered how many ever were.
	Now, Entered int64
	// Time is theirs together, with that of those who are still in it.
	Time time.Duration
}

// OffloadStats returns the figures of every pool, ordered by pool and name. It is safe from any goroutine.
func OffloadStats() (all []CallStats) {
	stage := func(o metrics.Occupancy) CallStage {
		return CallStage{o.Now, o.Entered, time.Duration(min(o.Seconds, core.LongestDelay.Seconds()) * float64(time.Second))}
	}
	for poolName, pool := range metrics.Pools() {
		for name, c := range pool.Calls {
			all = append(all, CallStats{poolName, name, stage(c.Queued), stage(c.Running), stage(c.Resuming), c.Refused})
		}
	}
	slices.SortFunc(all, func(a, b CallStats) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name)) })
	return all
}
