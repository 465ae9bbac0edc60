package observe

import (
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/metrics"
)

func TestTotalsDoNotDependOnTheOrderOfProcesses(t *testing.T) {
	total := func(seconds []float64) table {
		all := table{}
		for _, s := range seconds {
			all.add(busy, s, "0")
			all.addHistogram(lag, metrics.Histogram{Sum: s}, "0")
		}
		return all
	}
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.SliceOf(rapid.Float64Range(0, 1e7)).Draw(t, "seconds")
		one, other := total(seconds), total(rapid.Permutation(seconds).Draw(t, "order"))
		if !maps.EqualFunc(one, other, func(a, b series) bool { return a.Value == b.Value && a.Histogram == b.Histogram }) {
			t.Fatalf("got %v and %v", one, other)
		}
	})
}
