//go:build linux

package main

import (
	"context"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	mebibyte      = 1 << 20
	floodSize     = 512 * mebibyte
	floodPatience = time.Second
	quietTime     = time.Second
)

var (
	accepted     = metric{name: "got through", unit: " MiB", decimals: 1}
	memoryGrowth = metric{name: "memory growth", unit: " MiB", decimals: 2, better: lower}
	quietCPU     = metric{name: "CPU afterwards", unit: "%", decimals: 2}
)

var unreadRow = row{
	name:     "unread",
	title:    "an echo client tries to send 512 MiB and never reads",
	protocol: echoProtocol,
	rounds:   1,
	measure:  measureUnread,
	metrics:  []metric{accepted, memoryGrowth, quietCPU},
	targets: []target{
		{metric: memoryGrowth, relation: under, bound: 8},
		{metric: quietCPU, relation: under, bound: 1},
	},
}

func measureUnread(ctx context.Context, t turn) (sample, error) {
	conn, err := load.Dial(ctx, t.port)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.Ask(load.Echo); err != nil {
		return nil, err
	}
	before, err := t.server.Resident()
	if err != nil {
		return nil, err
	}
	sent, err := conn.Flood(ctx, floodSize, floodPatience)
	if err != nil {
		return nil, err
	}
	busy, err := busyWhileQuiet(ctx, t)
	if err != nil {
		return nil, err
	}
	after, err := t.server.Resident()
	if err != nil {
		return nil, err
	}
	// Hanging up would be a cheap way to meet both targets.
	if err := conn.Established(); err != nil {
		return nil, err
	}
	return sample{
		accepted:     float64(sent) / mebibyte,
		memoryGrowth: float64(after-before) / mebibyte,
		quietCPU:     busy,
	}, nil
}

// busyWhileQuiet catches a server that spins on a socket it cannot write to.
func busyWhileQuiet(ctx context.Context, t turn) (float64, error) {
	start := time.Now()
	used, err := cpuDuring(t.server, func() error { return pause(ctx, quietTime) })
	return percent(used, time.Since(start)), err
}
