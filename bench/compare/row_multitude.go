//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	multitudeProcesses = 6 // Workers, and as many clients.
	multitudeFiles     = 20_000
)

var (
	held             = metric{name: "held"}
	silent           = metric{name: "not answering", worst: true}
	memoryEmpty      = metric{name: "PSS before", unit: " MiB", decimals: 1}
	memoryFull       = metric{name: "PSS after", unit: " MiB", decimals: 1}
	moveTime         = metric{name: "move took", unit: " s", decimals: 2}
	silentAfterwards = metric{name: "not answering after it", worst: true}
	memoryMoved      = metric{name: "PSS after it", unit: " MiB", decimals: 1}
)

func multitudeRow(size int) row {
	return row{
		name: "multitude",
		title: fmt.Sprintf("%d idle keep-alive connections on %d workers with %d descriptors each, and a reload",
			size, multitudeProcesses, multitudeFiles),
		protocol: httpProtocol, only: []string{rota}, setups: []setup{processMode}, workers: multitudeProcesses, files: multitudeFiles,
		rounds:  1,
		measure: func(ctx context.Context, t turn) (sample, error) { return measureMultitude(ctx, t, size) },
		metrics: []metric{held, silent, memoryEmpty, memoryFull, perConnection, moveTime, silentAfterwards, memoryMoved},
		targets: []target{{metric: held, relation: atLeast, bound: float64(size)}, none(silent), none(silentAfterwards)},
	}
}

func measureMultitude(ctx context.Context, t turn, size int) (sample, error) {
	var clients holders
	for range multitudeProcesses {
		holder, err := load.StartHolder(ctx, t.files)
		if err != nil {
			return nil, err
		}
		defer holder.Close()
		clients = append(clients, holder)
	}
	measured := sample{}
	readMemory := func(m metric) error {
		if err := pause(ctx, settleTime); err != nil {
			return err
		}
		bytes, err := t.server.Proportional()
		measured[m] = float64(bytes) / (1 << 20)
		return err
	}
	countSilent := func(m metric) error {
		answering, err := clients.answering()
		measured[m] = float64(size - answering)
		return err
	}
	for _, step := range []func() error{
		func() error { return readMemory(memoryEmpty) },
		func() error { return clients.hold(t.port, size) },
		func() error { return readMemory(memoryFull) },
		func() error { return countHeld(ctx, t, measured) },
		func() error { return countSilent(silent) },
		func() error { return timeMove(ctx, t, measured) },
		func() error { return countSilent(silentAfterwards) },
		func() error { return readMemory(memoryMoved) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	measured[perConnection] = (measured[memoryFull] - measured[memoryEmpty]) * (1 << 20) / float64(size)
	return measured, nil
}

func countHeld(ctx context.Context, t turn, measured sample) error {
	status, err := t.operator.run(ctx, "status")
	for _, w := range status.Workers {
		measured[held] += float64(w.Connections)
	}
	return err
}

// timeMove runs from the command's start until the old workers have gone.
func timeMove(ctx context.Context, t turn, measured sample) error {
	start := time.Now()
	if _, err := t.operator.run(ctx, "reload"); err != nil {
		return err
	}
	_, err := t.operator.awaitGeneration(ctx, 2)
	measured[moveTime] = time.Since(start).Seconds()
	return err
}

type holders []*load.Holder

func (hs holders) hold(port, size int) error {
	var group errgroup.Group
	for i, h := range hs {
		// The kernel's search for a port slows once half of an address's are taken.
		idle := load.IdleSet{Port: port, Path: "/plaintext", Sources: []load.Source{load.Source(2 + 2*i), load.Source(3 + 2*i)}}
		group.Go(func() error { return h.Hold(idle, (size+i)/len(hs)) })
	}
	return group.Wait()
}

func (hs holders) answering() (total int, err error) {
	var group errgroup.Group
	counts := make([]int, len(hs))
	for i, h := range hs {
		group.Go(func() (err error) {
			counts[i], err = h.Answering()
			return err
		})
	}
	err = group.Wait()
	for _, count := range counts {
		total += count
	}
	return total, err
}
