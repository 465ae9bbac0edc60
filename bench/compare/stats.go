//go:build linux

package main

import (
	"slices"
	"time"
)

// rounds is one server's samples, in the order of the rounds. It is never empty.
type rounds []sample

// roundsFor returns nil if the server has no result.
func roundsFor(server string, results []result) rounds {
	for _, res := range results {
		if res.server == server {
			return res.rounds
		}
	}
	return nil
}

func (r rounds) values(m metric) []float64 {
	values := make([]float64, len(r))
	for i, s := range r {
		values[i] = s[m]
	}
	return values
}

// ratios divides round by round. Samples taken close together share the
// machine's drift, which a ratio of two medians would not cancel.
func (r rounds) ratios(divisor rounds, m metric) []float64 {
	ratios := r.values(m)
	for i := range ratios {
		ratios[i] /= divisor[i][m]
	}
	return ratios
}

// summary is the figure that stands for several rounds.
func (m metric) summary(values []float64) float64 {
	if m.worst {
		return slices.Max(values)
	}
	return median(values)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func percent(part, whole time.Duration) float64 {
	return 100 * part.Seconds() / whole.Seconds()
}

func microseconds(d time.Duration) float64 { return d.Seconds() * 1e6 }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
