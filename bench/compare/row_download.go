//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

const downloadInterval = time.Millisecond // A download is short, and a p99 needs hundreds of samples.

var (
	downloadRate   = metric{name: "download", unit: " MiB/s", better: higher}
	cpuPerGibibyte = metric{name: "CPU per GiB", unit: " ms", better: lower}
)

// downloadRow leaves out gnet and nginx, which as set up here can send only a canned reply and a file.
func downloadRow(size int64) row {
	return row{
		name: "download", title: fmt.Sprintf("%.3g GiB at full speed, beside GET /plaintext every %s", float64(size)/gibibyte, downloadInterval),
		protocol: httpProtocol, only: []string{rota, netHTTP, fasthttp, node}, rounds: fewRounds,
		measure: withClient(func(ctx context.Context, t turn, client *load.Client) (sample, error) {
			return measureDownload(ctx, t, client, size)
		}),
		metrics:   []metric{downloadRate, cpuPerGibibyte, othersLatency, peakGrowth, serverBusy, clientBusy},
		ratios:    []metric{downloadRate, cpuPerGibibyte, othersLatency},
		saturates: true,
	}
}

func measureDownload(ctx context.Context, t turn, client *load.Client, size int64) (sample, error) {
	if err := t.warm(ctx, client, load.Job{Port: t.port, Depth: 1, Path: plaintext, Interval: downloadInterval}); err != nil {
		return nil, err
	}
	var results []load.Result
	var used time.Duration
	growth, err := peakGrowthDuring(t, func() (err error) {
		used, err = cpuDuring(t.server, func() (err error) {
			results, err = client.RunBesideDownload(ctx, t.port, size)
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	light := results[0]
	return sample{
		downloadRate: float64(size) / mebibyte / light.Elapsed.Seconds(), cpuPerGibibyte: milliseconds(used) * gibibyte / float64(size),
		othersLatency: milliseconds(light.P99), peakGrowth: growth,
		serverBusy: percent(used, light.Elapsed), clientBusy: percent(light.ClientCPU, light.Elapsed),
	}, nil
}
