//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/peer"
)

var (
	cpuPerPush = metric{name: "CPU per push", unit: " µs", decimals: 2, better: lower}
	perDevice  = metric{name: "memory per device", unit: " B", better: lower}
)

func pushRow(devices int) row {
	token := []string{"GATEWAY_TOKEN=" + peer.DeviceToken}
	gateway := func(name string) server {
		return server{name: name, pkg: "./peers/gateway", tags: gnetServer.tags, args: []string{"--on", name}}
	}
	return row{
		name: "push", title: fmt.Sprintf("from a POST to a device gateway until one of its %d devices has the frame", devices),
		protocol: httpProtocol, only: []string{rota, netHTTP, fasthttp, gnet, node}, portFlags: []string{"--devices", "--listen"},
		standIns: []server{
			{name: rota, module: "../..", pkg: "./examples/gateway", env: token},
			gateway(netHTTP), gateway(fasthttp), gateway(gnet),
			{name: node, needs: "node", args: []string{"peers/node/gateway.js"}, env: token, compiles: true},
		},
		rounds:  fewRounds,
		measure: func(ctx context.Context, t turn) (sample, error) { return measurePushes(ctx, t, devices) },
		metrics: []metric{medianRoundTrip, tailRoundTrip, cpuPerPush, perDevice},
		ratios:  []metric{medianRoundTrip, tailRoundTrip, cpuPerPush},
	}
}

func measurePushes(ctx context.Context, t turn, devices int) (sample, error) {
	if err := needFiles(uint64(devices) + spareFiles); err != nil {
		return nil, err
	}
	loggedIn := &load.Devices{DevicePort: t.ports[0], PushPort: t.ports[1]}
	defer loggedIn.Close()
	empty, err := t.server.Resident()
	if err == nil {
		err = loggedIn.GrowTo(ctx, devices)
	}
	if err != nil {
		return nil, err
	}
	full, err := t.server.Resident()
	if err == nil {
		_, err = loggedIn.Push(ctx, t.warmUp())
	}
	if err != nil {
		return nil, err
	}
	var result load.Result
	used, err := cpuDuring(t.server, func() (err error) {
		result, err = loggedIn.Push(ctx, t.options.duration)
		return err
	})
	return sample{
		medianRoundTrip: microseconds(result.P50), tailRoundTrip: microseconds(result.P99),
		cpuPerPush: microseconds(used) / float64(result.Replies), perDevice: float64(full-empty) / float64(devices),
	}, err
}
