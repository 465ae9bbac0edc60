//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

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
		together: measureTogether,
		metrics:  []metric{cpuPerRequest, rate, serverBusy},
		ratios:   []metric{cpuPerRequest},
		targets:  []target{{cpuPerRequest, control.name, atMost, bound}},
	}
}

func measureTogether(ctx context.Context, turns []turn) ([]sample, error) {
	client, err := load.NewClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, t := range turns {
		if err := client.Add(ctx, load.Job{Port: t.port, Connections: busyConnections, Depth: 1, Path: plaintext}); err != nil {
			return nil, err
		}
	}
	if _, err := client.Run(ctx, turns[0].warmUp()); err != nil {
		return nil, err
	}
	before := make([]time.Duration, len(turns))
	for i, t := range turns {
		if before[i], err = t.server.CPUTime(); err != nil {
			return nil, err
		}
	}
	results, err := client.Run(ctx, turns[0].options.duration)
	if err != nil {
		return nil, err
	}
	samples := make([]sample, len(turns))
	for i, t := range turns {
		after, err := t.server.CPUTime()
		if err != nil {
			return nil, err
		}
		samples[i] = throughputSample(results[i], after-before[i])
	}
	return samples, nil
}
