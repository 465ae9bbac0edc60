//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

// The datagrams in flight are fewer than the 256 that a socket's default receive buffer holds, so none should be lost.
const (
	udpSockets = 16
	udpDepth   = 8
)

var udpRow = row{
	name: "udp", title: fmt.Sprintf("UDP echo of 64 bytes, %d sockets with %d datagrams in flight on each", udpSockets, udpDepth),
	protocol: udpProtocol, only: []string{rota, rotaNoUring, gnet, netUDP}, flags: []string{"--udp", "127.0.0.1:0"},
	rounds: reachRounds, saturates: true, plotted: true,
	measure: func(ctx context.Context, t turn) (sample, error) {
		return t.measurePerCPU(ctx, load.Job{Connections: udpSockets, Depth: udpDepth, Path: load.Datagram})
	},
	metrics: []metric{ratePerCPU, rate, tailLatency, serverBusy, clientBusy},
	ratios:  []metric{ratePerCPU, rate},
	targets: []target{{ratePerCPU, gnet, atLeast, 1.3}},
}
