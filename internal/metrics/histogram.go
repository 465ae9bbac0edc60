package metrics

import "time"

// Bounds are fixed, so that the histograms of different workers and releases add up.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// Histogram counts durations as Prometheus does, except that each is in one bucket only.
type Histogram struct {
	Counts [len(Bounds) + 1]int64 `json:"counts"`
	// Sum is in seconds, as nanoseconds would overflow within weeks of many long streams.
	Sum float64 `json:"sum"`
}

// Record counts d.
func (h *Histogram) Record(d time.Duration) {
	i := 0
	for i < len(Bounds) && d > Bounds[i] {
		i++
	}
	h.Counts[i]++
	h.Sum += float64(d) * 1e-9
}

// Add adds times of other, which may be negative.
func (h *Histogram) Add(other Histogram, times int64) {
	for i, n := range other.Counts {
		h.Counts[i] += times * n
	}
	h.Sum += float64(times) * other.Sum
}

// Count returns how many were recorded.
func (h *Histogram) Count() (total int64) {
	for _, n := range h.Counts {
		total += n
	}
	return total
}
