package observe

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/bus"
)

// Collector returns Rota's metrics, for a registry of your own. In whichever process it is, it covers all workers.
func (a *Admin) Collector() prometheus.Collector {
	if a.srv.Role() == cluster.WorkerProcess {
		return collector(fetchSeries)
	}
	return collector(func() ([]series, error) { return a.series(a.reports.read()), nil })
}

func (a *Admin) series(now reading) []series {
	return slices.Collect(maps.Values(a.reports.tabulate(now)))
}

func (a *Admin) serveSeries(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, a.series(a.reports.read()))
}

func fetchSeries() (all []series, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), gatherTime)
	defer cancel()
	_, body, err := fetch(ctx, bus.Primary, tunnelRequest{URL: seriesPath})
	if err == nil {
		err = json.NewDecoder(body).Decode(&all)
	}
	return all, err
}

type collector func() ([]series, error)

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range defined {
		out <- m.desc
	}
}

func (read collector) Collect(out chan<- prometheus.Metric) {
	all, err := read()
	if err != nil {
		out <- prometheus.NewInvalidMetric(up.desc, err)
	}
	for _, s := range all {
		m := defined[s.Name]
		if m == nil { // the primary is of another release
			continue
		}
		sample, err := m.sample(s)
		if err != nil {
			sample = prometheus.NewInvalidMetric(m.desc, err)
		}
		out <- sample
	}
}
