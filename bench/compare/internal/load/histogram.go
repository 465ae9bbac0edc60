//go:build linux

package load

import (
	"math"
	"time"
)

// stepsPerE makes each bucket 1% wider than the one before.
const stepsPerE = 100

// histogram counts durations in fixed memory. The last bucket begins after three minutes.
type histogram [26 * stepsPerE]int64

func (h *histogram) add(d time.Duration) {
	h[min(int(math.Log(float64(max(d, 1)))*stepsPerE), len(h)-1)]++
}

// percentile returns the upper edge of its bucket, or 0 if nothing was added.
func (h *histogram) percentile(percent int64) time.Duration {
	var total, seen int64
	for _, count := range h {
		total += count
	}
	for i, count := range h {
		if seen += count; seen > total*percent/100 {
			return time.Duration(math.Exp(float64(i+1) / stepsPerE))
		}
	}
	return 0
}
