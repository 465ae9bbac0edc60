//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/relay"
)

// relayConnections leaves most of the server's work to the other load.
const relayConnections = 64

var otherRate = metric{name: "/plaintext rate", unit: "/s", better: higher}

// originServer shares the client's core, so it is a cheap one.
var originServer = gnetServer

var upstreamRow = row{
	name: "upstream",
	title: fmt.Sprintf("an http.Handler that calls another server, %d connections, beside %d of GET /plaintext",
		relayConnections, busyConnections),
	protocol: httpProtocol, only: []string{rota, netHTTP}, relays: true, stretch: 2,
	standIns:  []server{{name: rota, pkg: "./peers/rotarelay"}},
	measure:   measureRelay,
	metrics:   []metric{rate, tailLatency, otherRate, serverBusy, clientBusy},
	ratios:    []metric{rate, tailLatency, otherRate},
	targets:   []target{{rate, netHTTP, atLeast, 1}, {tailLatency, netHTTP, atMost, 1}},
	saturates: true,
}

func measureRelay(ctx context.Context, t turn) (sample, error) {
	samples, err := measureAtOnce(ctx, []turn{t, t}, load.Job{Connections: relayConnections, Depth: 1, Path: relay.Path}, busyJob)
	if err != nil {
		return nil, err
	}
	samples[0][otherRate] = samples[1][rate]
	return samples[0], nil
}
