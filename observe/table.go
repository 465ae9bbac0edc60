package observe

import (
	"math"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/internal/metrics"
)

type kind uint8

const (
	counter kind = iota
	histogram
	gauge
	peak // a gauge of which several make their largest, and not their sum
)

type metric struct {
	name string
	kind kind
	desc *prometheus.Desc
}

var defined = map[string]*metric{}

func define(k kind, name, help string, labels ...string) *metric {
	name = "rota_" + name
	defined[name] = &metric{name, k, prometheus.NewDesc(name, help, labels, nil)}
	return defined[name]
}

// series is a metric with values for its labels.
type series struct {
	Name      string            `json:"name"`
	Labels    []string          `json:"labels"`
	Value     float64           `json:"value,omitzero"`
	Histogram metrics.Histogram `json:"histogram,omitzero"`
}

// table has one series for each name and labels.
type table map[string]series

func (t table) add(m *metric, value float64, labels ...string) {
	t.merge(series{Name: m.name, Labels: labels, Value: value})
}

// addByReason adds a series for each count, whose key is its last label.
func (t table) addByReason(m *metric, counts map[string]int64, labels ...string) {
	for reason, n := range counts {
		t.add(m, float64(n), append(slices.Clip(labels), reason)...)
	}
}

func (t table) addHistogram(m *metric, h metrics.Histogram, labels ...string) {
	t.merge(series{Name: m.name, Labels: labels, Histogram: h})
}

// addCounters leaves out the gauges, which end with their process.
func (t table) addCounters(from table) {
	for _, s := range from {
		if k := defined[s.Name].kind; k == counter || k == histogram {
			t.merge(s)
		}
	}
}

// grain is about a microsecond. Its multiples add up exactly, in any order. Otherwise
// a total could fall by its last digit, which Prometheus would take for a reset.
const grain = 1.0 / (1 << 20)

func (t table) merge(s series) {
	s.Value, s.Histogram.Sum = math.Round(s.Value/grain)*grain, math.Round(s.Histogram.Sum/grain)*grain
	key := s.Name + "\xff" + strings.Join(s.Labels, "\xff") // no label has that byte, which is not UTF-8
	if earlier := t[key]; defined[s.Name].kind == peak {
		s.Value = max(s.Value, earlier.Value)
	} else {
		s.Value += earlier.Value
		s.Histogram.Add(earlier.Histogram, 1)
	}
	t[key] = s
}

func (m *metric) sample(s series) (prometheus.Metric, error) {
	switch m.kind {
	case counter:
		return prometheus.NewConstMetric(m.desc, prometheus.CounterValue, s.Value, s.Labels...)
	case histogram:
		buckets, below := map[float64]uint64{}, uint64(0)
		for i, bound := range metrics.Bounds {
			below += uint64(s.Histogram.Counts[i])
			buckets[bound.Seconds()] = below
		}
		return prometheus.NewConstHistogram(m.desc, uint64(s.Histogram.Count()), s.Histogram.Sum, buckets, s.Labels...)
	default:
		return prometheus.NewConstMetric(m.desc, prometheus.GaugeValue, s.Value, s.Labels...)
	}
}
