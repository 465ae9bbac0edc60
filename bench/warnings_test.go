package bench

import (
	"slices"
	"testing"
)

func TestWarnings(t *testing.T) {
	paced := Settings{Rate: 1000}
	for name, c := range map[string]struct {
		result Result
		want   []WarningKind
	}{
		"at ease":                   {Result{Generator: Generator{Utilization: 0.7}}, nil},
		"busy":                      {Result{Generator: Generator{Utilization: 0.95}}, []WarningKind{WarnSaturated}},
		"busy, and keeping up":      {Result{Settings: paced, Generator: Generator{Utilization: 0.95, Queued: 5, Lag: Latency{Samples: 1000}}}, nil},
		"busy, with a backlog":      {Result{Settings: paced, Generator: Generator{Utilization: 0.95, Queued: 50, Lag: Latency{Samples: 1000}}}, []WarningKind{WarnSaturated}},
		"at ease, with a backlog":   {Result{Settings: paced, Generator: Generator{Queued: 50, Lag: Latency{Samples: 1000}}}, []WarningKind{WarnFewConnections}},
		"late":                      {Result{Settings: paced, Latency: Latency{P99: 6}, Generator: Generator{Queued: 50, Lag: Latency{Samples: 1000, P99: 5}}}, []WarningKind{WarnBehindSchedule}},
		"late, for a slow server":   {Result{Settings: paced, Latency: Latency{P99: 600}, Generator: Generator{Lag: Latency{P99: 5}}}, nil},
		"out of descriptors, ports": {Result{Errors: map[Cause]int64{CauseNoDescriptors: 1, CauseNoPorts: 1}}, []WarningKind{WarnNoDescriptors, WarnNoPorts}},
	} {
		c.result.Counts.Successes = 1000
		var got []WarningKind
		for _, w := range warnings(&c.result, signs{}) {
			got = append(got, w.Kind)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
