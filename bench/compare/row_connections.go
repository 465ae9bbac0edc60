//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	// visitors keeps every server busy, and fits the shortest listen queue, Node's 511.
	visitors = 128
	// compilerWarmUp is for Node, which speeds up as it compiles. Shorter turns get less.
	compilerWarmUp = 6 * time.Second
)

var connectionsRow = row{
	name: "connections", title: fmt.Sprintf("one GET /plaintext per connection, %d at a time, two workers", visitors),
	protocol: httpProtocol, only: []string{rota, node},
	setups: []setup{processMode, workerMode, kernelPolicy}, workers: 2,
	measure: measureConnections,
	metrics: []metric{rate, cpuPerRequest, serverBusy, clientBusy},
	ratios:  []metric{rate, cpuPerRequest},
	targets: []target{{rate, node, atLeast, 2}},
	caveat:  bottleneck,
}

func measureConnections(ctx context.Context, t turn) (sample, error) {
	job := load.Job{Port: t.port, Connections: visitors, Path: "/plaintext"}
	return t.measureJob(ctx, load.Churn, job, min(compilerWarmUp, 6*t.options.duration))
}
