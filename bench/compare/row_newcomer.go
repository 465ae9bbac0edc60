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
	measure:   measureNewcomers,
	metrics:   []metric{medianLatency, tailLatency, otherRate, serverBusy, clientBusy},
	ratios:    []metric{medianLatency, tailLatency},
	saturates: true,
}

func measureNewcomers(ctx context.Context, t turn) (sample, error) {
	samples, err := measureAtOnce(ctx, []turn{t, t}, busyJob,
		load.Job{Connections: overloadConnections, Depth: 1, Path: plaintext, Interval: lightInterval, NewConnections: true})
	busy, newcomers := samples[0], samples[1]
	return sample{
		medianLatency: newcomers[medianLatency], tailLatency: newcomers[tailLatency],
		otherRate: busy[rate], serverBusy: busy[serverBusy], clientBusy: busy[clientBusy],
	}, err
}
