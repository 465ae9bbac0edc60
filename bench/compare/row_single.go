//go:build linux

package main

import (
	"context"

	"github.com/rota/rota/bench/compare/internal/load"
)

var (
	meanRoundTrip   = metric{name: "mean latency", unit: " µs", decimals: 1, better: lower}
	medianRoundTrip = metric{name: "p50", unit: " µs", decimals: 1, better: lower}
	tailRoundTrip   = metric{name: "p99", unit: " µs", decimals: 1, better: lower}
)

var singleRow = row{
	name: "single", title: "GET /plaintext on one connection, one at a time",
	protocol: httpProtocol, guests: []string{floor}, rounds: reachRounds, plotted: true,
	measure: func(ctx context.Context, t turn) (sample, error) {
		measured, err := t.measureJob(ctx, load.Bench, load.Job{Connections: 1, Depth: 1, Path: plaintext})
		if err == nil {
			measured[meanRoundTrip], measured[tailRoundTrip] = 1e6/measured[rate], 1e3*measured[tailLatency]
		}
		return measured, err
	},
	metrics: []metric{meanRoundTrip, tailRoundTrip, cpuPerRequest},
	ratios:  []metric{meanRoundTrip, tailRoundTrip, cpuPerRequest},
	targets: noWorseThanGo(meanRoundTrip),
}
