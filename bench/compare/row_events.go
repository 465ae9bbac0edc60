//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

// eventRate shows a server that wins the other columns by letting its streams fall behind.
var eventRate = metric{name: "events", unit: "/s"}

var streamsRow = eventsRow(10_000)

func eventsRow(streams int) row {
	return row{
		name:     "streams",
		title:    fmt.Sprintf("GET /std/plaintext, %d connections, beside %d /std/events streams", busyConnections, streams),
		protocol: httpProtocol, only: []string{rota}, // net/http can leave clients unanswered for longer than a run allows
		measure: withClient(func(ctx context.Context, t turn, client *load.Client) (sample, error) {
			return measureBesideStreams(ctx, t, client, streams)
		}),
		rounds: fewRounds, stretch: 4,
		metrics:   []metric{rate, tailLatency, eventRate, serverBusy, clientBusy},
		saturates: true,
	}
}

func measureBesideStreams(ctx context.Context, t turn, client *load.Client, streams int) (sample, error) {
	if err := needFiles(uint64(streams) + busyConnections + spareFiles); err != nil {
		return nil, err
	}
	if err := client.Subscribe(ctx, t.port, "/std/events", streams); err != nil {
		return nil, fmt.Errorf("open the streams: %w", err)
	}
	if err := t.warm(ctx, client, load.Job{Port: t.port, Connections: busyConnections, Depth: 1, Path: stdPlaintext, Timed: true}); err != nil {
		return nil, err
	}
	earlier := client.Events()
	results, serverCPU, err := t.runClient(ctx, client)
	if err != nil {
		return nil, err
	}
	measured := throughputSample(results[0], serverCPU)
	measured[eventRate] = float64(client.Events()-earlier) / results[0].Elapsed.Seconds()
	return measured, client.CheckStreams(ctx)
}
