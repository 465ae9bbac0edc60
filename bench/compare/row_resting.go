//go:build linux

package main

import "context"

var restingCPU = metric{name: "CPU at rest", unit: "% of a core", decimals: 3, worst: true}

var restingRow = row{
	name:     "resting",
	title:    "An idle server with two workers, metrics and stall reports",
	protocol: httpProtocol,
	only:     []string{rota},
	setups:   []setup{processMode, workerMode},
	workers:  2,
	rounds:   fewRounds,
	stretch:  4,
	measure: func(ctx context.Context, t turn) (sample, error) {
		if err := pause(ctx, t.warmUp()); err != nil {
			return nil, err
		}
		used, err := cpuDuring(t.server, func() error { return pause(ctx, t.options.duration) })
		return sample{restingCPU: percent(used, t.options.duration)}, err
	},
	metrics: []metric{restingCPU},
	targets: []target{{restingCPU, "", atMost, 1}},
}
