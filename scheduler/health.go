package scheduler

import (
	"time"

	"github.com/rota/rota/internal/metrics"
)

// Health is how a loop has done over a window of time.
type Health struct {
	// Window is the time that the figures cover.
	Window time.Duration
	Lag    Lag
	// Utilization is the part of the window, from 0 to 1, in which the loop was not asleep.
	Utilization float64
	Phases      Phases
	Queues      Queues
}

// Lag is how long input that arrives at a random moment waits for the loop to poll. It is
// weighted by time, so a stall of one second in ten gives a P99 of 0.9 s however many quick turns
// surround it. The percentiles are up to 3.1% short, and never above Max.
type Lag struct{ Mean, P50, P90, P99, Max time.Duration }

// Phases is the time spent in each part of a turn. Prepare includes the idle watchers,
// Poll leaves out sleep, and Check leaves out the sliced jobs.
type Phases struct{ Timers, Pending, Prepare, Poll, Check, Slices, Close time.Duration }

// Queues is how much was waiting when the loop last polled. Timers includes
// the deadlines of connections, and Tasks counts all that have not ended.
type Queues struct{ Timers, Pending, Posted, Immediates, Slices, Closing, Tasks int }

// Health returns the figures for the last window, which may be a minute at most and is widened
// by up to a second. It is safe from any goroutine, and includes a stall that is under way.
func (l *Loop) Health(window time.Duration) Health {
	r := l.core.Meter().Recent(window)
	p := &r.Phases
	var busy time.Duration
	for _, d := range p {
		busy += d
	}
	return Health{
		Window: r.Window, Lag: Lag{r.Mean, r.P50, r.P90, r.P99, r.Max}, Queues: Queues(r.Queues),
		Utilization: min(float64(busy)/float64(max(r.Window, 1)), 1),
		Phases: Phases{
			p[metrics.Timers], p[metrics.Pending], p[metrics.Prepare], p[metrics.Poll], p[metrics.Check], p[metrics.Slices], p[metrics.Close],
		},
	}
}
