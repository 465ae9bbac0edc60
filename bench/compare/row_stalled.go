//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/proc"
)

const (
	stalledClients = 5_000
	memoryBudget   = 256 // MiB: Rota's default where no cgroup sets a limit.
)

var (
	kernelGrowth   = metric{name: "kernel, both ends", unit: " MiB", better: lower}
	stillConnected = metric{name: "still connected"}
	othersLatency  = metric{name: "others' p99", unit: " ms", decimals: 2, better: lower}
)

var stalledRow = row{
	name: "stalled", title: fmt.Sprintf("%d clients each ask for 1 GiB and read nothing", stalledClients),
	protocol: httpProtocol, only: []string{rota, netHTTP}, rounds: 1, stretch: 4,
	measure: measureStalled,
	metrics: []metric{peakGrowth, kernelGrowth, stillConnected, othersLatency},
	targets: []target{{metric: peakGrowth, relation: atMost, bound: memoryBudget}},
}

func measureStalled(ctx context.Context, t turn) (sample, error) {
	if err := needFiles(stalledClients + spareFiles); err != nil {
		return nil, err
	}
	kernelBefore, err := proc.TCPMemory()
	if err != nil {
		return nil, err
	}
	idle, measured := &load.IdleSet{Port: t.port, Path: "/plaintext"}, sample{}
	defer idle.Close()
	measured[peakGrowth], err = peakGrowthDuring(t, func() (err error) {
		if err := idle.GrowTo(ctx, stalledClients); err != nil {
			return err
		}
		if err := idle.Request(fmt.Sprint("/bytes?n=", gibibyte)); err != nil {
			return err
		}
		if err := pause(ctx, 3*quietTime); err != nil {
			return err
		}
		measured[othersLatency], err = lightLatency(ctx, t, 16) // Few, as their memory counts.
		return err
	})
	if err != nil {
		return nil, err
	}
	kernel, err := proc.TCPMemory()
	measured[kernelGrowth], measured[stillConnected] = float64(kernel-kernelBefore)/mebibyte, float64(idle.Established())
	return measured, err
}
