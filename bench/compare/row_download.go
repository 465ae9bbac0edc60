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
		measure:   func(ctx context.Context, t turn) (sample, error) { return measureDownload(ctx, t, size) },
		metrics:   []metric{downloadRate, cpuPerGibibyte, othersLatency, peakGrowth, serverBusy, clientBusy},
		ratios:    []metric{downloadRate, cpuPerGibibyte, othersLatency},
		saturates: true,
	}
}

func measureDownload(ctx context.Context, t turn, size int64) (sample, error) {
	var download load.Result
	var used time.Duration
	var growth float64
	fetch := func() (err error) {
		download, err = load.BenchDownload(ctx, t.port, size)
		return err
	}
	light, err := t.generate(ctx, load.Bench, load.Job{Connections: 64, Depth: 1, Path: plaintext, Interval: downloadInterval, While: func() (err error) {
		growth, err = peakGrowthDuring(t, func() (err error) {
			used, err = cpuDuring(t.server, fetch)
			return err
		})
		return err
	}})
	return sample{
		downloadRate: float64(size) / mebibyte / download.Elapsed.Seconds(), cpuPerGibibyte: milliseconds(used) * gibibyte / float64(size),
		othersLatency: milliseconds(light.P99), peakGrowth: growth,
		serverBusy: percent(used, download.Elapsed), clientBusy: percent(download.ClientCPU, download.Elapsed),
	}, err
}
