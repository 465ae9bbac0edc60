package bench

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const longestLatency = 24 * time.Hour

// histogram holds lengths of time, in microseconds.
type histogram struct{ *hdrhistogram.Histogram }

func newHistogram() histogram {
	return histogram{hdrhistogram.New(1, longestLatency.Microseconds(), 3)}
}

func (h histogram) add(d time.Duration, times int64) {
	_ = h.RecordValues((min(max(d, 0), longestLatency) + time.Microsecond/2).Microseconds(), times) // it is in range
}

func fromMicroseconds[T int64 | float64](n T) Milliseconds {
	return Milliseconds(math.Round(float64(n)) / 1000)
}

func milliseconds(d time.Duration) Milliseconds { return Milliseconds(d) / 1e6 }

func (h histogram) at(percent float64) Milliseconds {
	if h.TotalCount() == 0 {
		return 0
	}
	return fromMicroseconds(h.ValueAtPercentile(percent))
}

// within returns how many samples are no longer than limit.
func (h histogram) within(limit time.Duration) (n int64) {
	for _, bar := range h.Distribution() {
		if bar.From <= limit.Microseconds() {
			n += bar.Count
		}
	}
	return n
}

func (h histogram) summary() Latency {
	if h.TotalCount() == 0 {
		return Latency{}
	}
	return Latency{
		Samples: h.TotalCount(), Min: fromMicroseconds(h.Min()), Mean: fromMicroseconds(h.Mean()), StdDev: fromMicroseconds(h.StdDev()),
		P50: h.at(50), P75: h.at(75), P90: h.at(90), P99: h.at(99), P999: h.at(99.9), P9999: h.at(99.99), Max: h.at(100),
	}
}

// curve has ten points for each nine of the percentile, until less than a sample is left beyond it.
func (h histogram) curve() []Percentile {
	samples := float64(h.TotalCount())
	if samples == 0 {
		return nil
	}
	points := []Percentile{{0, fromMicroseconds(h.Min())}}
	for step := 1.0; step <= 10*math.Log10(samples); step++ {
		percent := math.Round((1-math.Pow(10, -step/10))*1e14) / 1e12
		points = append(points, Percentile{percent, h.at(percent)})
	}
	return append(points, Percentile{100, h.at(100)})
}
