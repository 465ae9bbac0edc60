//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

var medianLatency = metric{name: "p50", unit: " ms", decimals: 2, better: lower}

var newcomerRow = row{
	name: "newcomer",
	title: fmt.Sprintf("from connecting to the first reply, every %s, beside %d connections of GET /plaintext",
		lightInterval, busyConnections),
	protocol: httpProtocol, rounds: fewRounds, stretch: 3,
	measure:   withClient(measureNewcomers),
	metrics:   []metric{medianLatency, tailLatency, otherRate, serverBusy, clientBusy},
	ratios:    []metric{medianLatency, tailLatency},
	saturates: true,
}

func measureNewcomers(ctx context.Context, t turn, client *load.Client) (sample, error) {
	if err := t.warm(ctx, client,
		load.Job{Port: t.port, Depth: 1, Path: plaintext, Interval: lightInterval, NewConnections: true},
		load.Job{Port: t.port, Connections: busyConnections, Depth: 1, Path: plaintext},
	); err != nil {
		return nil, err
	}
	results, used, err := t.runClient(ctx, client)
	if err != nil {
		return nil, err
	}
	measured := throughputSample(results[0], used)
	measured[medianLatency], measured[otherRate] = milliseconds(results[0].P50), results[1].Rate()
	return measured, nil
}
