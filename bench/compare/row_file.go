//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

var fileRow = row{
	name: "file", title: fmt.Sprintf("a 4 KiB file, %d connections", busyConnections),
	protocol: httpProtocol, only: []string{rota, rotaNoUring, nginx, h2o}, servesFolder: true, rounds: pairedRounds,
	measure: func(ctx context.Context, t turn) (sample, error) {
		return t.measurePerCPU(ctx, load.Job{Connections: busyConnections, Depth: 1, Path: load.File})
	},
	metrics: []metric{ratePerCPU, rate, tailLatency, serverBusy, clientBusy},
	ratios:  []metric{ratePerCPU},
	targets: []target{{ratePerCPU, h2o, atLeast, 1.1}, {ratePerCPU, nginx, atLeast, 1.1}},
}
