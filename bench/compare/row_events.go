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
		measure: func(ctx context.Context, t turn) (sample, error) { return measureBesideStreams(ctx, t, streams) },
		rounds:  fewRounds, stretch: 4,
		metrics:   []metric{rate, tailLatency, eventRate, serverBusy, clientBusy},
		saturates: true,
	}
}

func measureBesideStreams(ctx context.Context, t turn, count int) (sample, error) {
	if err := needFiles(uint64(count) + busyConnections + spareFiles); err != nil {
		return nil, err
	}
	streams, err := load.OpenStreams(ctx, t.port, "/std/events", count)
	if err != nil {
		return nil, fmt.Errorf("open the streams: %w", err)
	}
	defer streams.Close()
	events := counter[int64]{read: func() (int64, error) { return streams.Events(), nil }}
	measured, err := t.measureJob(ctx, load.Bench, load.Job{Connections: busyConnections, Depth: 1, Path: stdPlaintext}, events.mark)
	if err != nil {
		return nil, err
	}
	measured[eventRate] = float64(events.growth) / events.span.Seconds()
	return measured, streams.Check()
}
