//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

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
	measure:   withClient(measureRelay),
	metrics:   []metric{rate, tailLatency, otherRate, serverBusy, clientBusy},
	ratios:    []metric{rate, tailLatency, otherRate},
	targets:   []target{{rate, netHTTP, atLeast, 1}, {tailLatency, netHTTP, atMost, 1}},
	saturates: true,
}

func measureRelay(ctx context.Context, t turn, client *load.Client) (sample, error) {
	if err := t.warm(ctx, client,
		load.Job{Port: t.port, Connections: relayConnections, Depth: 1, Path: relay.Path, Timed: true},
		load.Job{Port: t.port, Connections: busyConnections, Depth: 1, Path: plaintext},
	); err != nil {
		return nil, err
	}
	var results []load.Result
	var serverCPU time.Duration
	originCPU, err := cpuDuring(t.origin, func() (err error) {
		results, serverCPU, err = t.runClient(ctx, client)
		return err
	})
	if err != nil {
		return nil, err
	}
	relayed, other := results[0], results[1]
	relayed.ClientCPU += originCPU // They share a core.
	measured := throughputSample(relayed, serverCPU)
	measured[otherRate] = other.Rate()
	return measured, nil
}
