//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

// udpInFlight is half of what a socket's default receive buffer holds, so no server should lose a datagram.
const udpInFlight = 128

var (
	udpRow = udpEchoRow("udp", 1, target{ratePerCPU, gnet, atLeast, 1.3})
	// Several replies to one peer can leave in one segmented send, which udpRow rules out.
	udpBurstRow = udpEchoRow("udp-burst", 8)
)

func udpEchoRow(name string, depth int, targets ...target) row {
	job := load.Job{Connections: udpInFlight / depth, Depth: depth, Path: load.Datagram}
	return row{
		name: name, title: fmt.Sprintf("UDP echo of 64 bytes, %d sockets with %d in flight on each", job.Connections, depth),
		protocol: udpProtocol, only: []string{rota, rotaNoUring, gnet, netUDP}, flags: []string{"--udp", "127.0.0.1:0"},
		rounds: reachRounds, saturates: true, plotted: depth == 1,
		measure: func(ctx context.Context, t turn) (sample, error) { return t.measurePerCPU(ctx, job) },
		metrics: []metric{ratePerCPU, rate, tailLatency, serverBusy, clientBusy},
		ratios:  []metric{ratePerCPU, rate},
		targets: targets,
	}
}
