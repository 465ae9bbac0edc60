package admission

import (
	"runtime/metrics"
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/loop/usage"
)

// sampledWaits is how many of a goroutine's waits for a processor there are to each one that Go times.
const sampledWaits = 8

// runnableGauge sees the queue in Go's scheduler, where handlers wait that were preempted, or that compute after blocking.
type runnableGauge struct {
	samples [2]metrics.Sample
	primed  bool
	waited  float64 // in seconds, by all goroutines together
	cpu     time.Duration
	last    float64
}

// read returns how many of a loop's running jobs have been waiting for a processor.
func (g *runnableGauge) read(running int, elapsed time.Duration) float64 {
	if running < 2 {
		g.primed = false
		return 0
	}
	g.samples[0].Name, g.samples[1].Name = "/sched/goroutines/runnable:goroutines", "/sched/latencies:seconds"
	metrics.Read(g.samples[:])
	before := *g
	g.primed, g.cpu, g.last = true, procs.CPU(), float64(g.samples[0].Value.Uint64())
	g.waited = sampledWaits * sum(g.samples[1].Value.Float64Histogram())
	if !before.primed || g.cpu-before.cpu < elapsed/4 {
		return 0
	}
	// The count is exact but of one moment, when many may just have been woken. The times cover the tick, but are few.
	runnable, all := min(g.last, before.last, 4*(g.waited-before.waited)/elapsed.Seconds()), float64(usage.Running())
	if all < runnable/2 { // most are not handlers, and to refuse those would not help
		return 0
	}
	return min(runnable, all) * float64(running) / max(all, float64(running))
}

// sum takes each value for its bucket's lower end.
func sum(h *metrics.Float64Histogram) (total float64) {
	for i, count := range h.Counts {
		total += float64(count) * max(h.Buckets[i], 0)
	}
	return total
}
