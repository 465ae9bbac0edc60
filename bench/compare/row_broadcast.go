//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

var (
	deliveriesPerCPU = metric{name: "deliveries per CPU second", better: higher}
	deliveryRate     = metric{name: "deliveries", unit: "/s"} // No contest: the client reads one connection at a time.
	deliverySize     = metric{name: "size on the wire", unit: " B"}
)

func broadcastRow(members int, compressed bool) row {
	name, kind := "broadcast", "WebSockets"
	if compressed {
		name, kind = "broadcast-deflate", "compressed WebSockets"
	}
	return row{
		name: name, title: fmt.Sprintf("one 1 KiB message to %d %s", members, kind),
		protocol: httpProtocol, only: []string{rota, rotaNoUring, gws},
		standIns: []server{
			broadcastServer, withoutUring(broadcastServer),
			{name: gws, pkg: gwsServer.pkg, args: []string{"--broadcast"}},
		},
		rounds: usualRounds, stretch: 3, plotted: true,
		measure: func(ctx context.Context, t turn) (sample, error) {
			return measureBroadcast(ctx, t, members, compressed)
		},
		metrics: []metric{deliveriesPerCPU, deliveryRate, deliverySize, serverBusy},
		ratios:  []metric{deliveriesPerCPU},
		targets: []target{{deliveriesPerCPU, gws, atLeast, 1.3}},
	}
}

var broadcastServer = server{name: rota, pkg: "./peers/rotabroadcast"}

func measureBroadcast(ctx context.Context, t turn, members int, compressed bool) (sample, error) {
	if err := needFiles(uint64(members) + spareFiles); err != nil {
		return nil, err
	}
	room := &load.Room{Port: t.port, Compressed: compressed}
	defer room.Close()
	if err := room.GrowTo(ctx, members); err != nil {
		return nil, err
	}
	if _, _, err := room.Broadcast(ctx, t.warmUp()); err != nil {
		return nil, err
	}
	var result load.Result
	var size float64
	used, err := cpuDuring(t.server, func() (err error) {
		result, size, err = room.Broadcast(ctx, t.options.duration)
		return err
	})
	return sample{
		deliveriesPerCPU: float64(result.Replies) / used.Seconds(), deliveryRate: result.Rate(),
		deliverySize: size, serverBusy: percent(used, result.Elapsed),
	}, err
}
