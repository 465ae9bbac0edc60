//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/rota/rota/bench/compare/internal/load"
)

var (
	observed   = setup{rota, "worker", "round-robin", nil}
	unobserved = setup{rotaBare, "worker", "round-robin", []string{"--admin", "off", "--stall-threshold", "0"}}
)

var (
	observedRow = pairedRow("observed", "with and without metrics and stall reports", observed, unobserved, 1.03)
	processRow  = pairedRow("process", "in process mode and in worker mode", processMode, workerMode, 1.05)
)

// pairedRow resolves a few per cent, which turns cannot: its two servers meet the very
// same noise. Each has one worker, as two loops on one core would share a Go scheduler.
func pairedRow(name, difference string, subject, control setup, bound float64) row {
	return row{
		name:     name,
		title:    fmt.Sprintf("GET /plaintext %s, on one core at once, %d connections each", difference, busyConnections),
		protocol: httpProtocol, only: []string{rota}, setups: []setup{subject, control}, workers: 1,
		rounds: pairedRounds, stretch: 4,
		together: func(ctx context.Context, turns []turn) ([]sample, error) {
			return measureAtOnce(ctx, turns, slices.Repeat([]load.Job{busyJob}, len(turns))...)
		},
		metrics: []metric{cpuPerRequest, rate, serverBusy},
		ratios:  []metric{cpuPerRequest},
		targets: []target{{cpuPerRequest, control.name, atMost, bound}},
	}
}
