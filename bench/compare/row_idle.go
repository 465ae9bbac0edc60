//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	// The slope between two sizes cancels whatever a server costs when empty.
	fewIdle  = 5_000
	manyIdle = 15_000

	spareFiles = 100
	settleTime = 250 * time.Millisecond // Lets the server finish with the last request.
)

var perConnection = metric{name: "memory per connection", unit: " B", better: lower}

var (
	idleRow = func() row {
		r := idleMemoryRow("idle", "keep-alive connections", load.IdleSet{Path: plaintext}, 400)
		r.rounds, r.plotted = fewRounds, true
		return r
	}()
	stdIdleRow        = idleMemoryRow("stdidle", "connections, each after a request to an http.Handler", load.IdleSet{Path: stdPlaintext}, 1000).among(rota, netHTTP)
	webSocketIdleRow  = idleMemoryRow("wsidle", "WebSockets", load.IdleSet{Path: load.WebSocket}, 1000).among(rota, netHTTP, gws)
	compressedIdleRow = idleMemoryRow("wsidle-deflate", "WebSockets, each after a compressed message each way", load.IdleSet{Path: load.CompressedWebSocket}, 1000).among(rota, netHTTP, gws)
)

func idleMemoryRow(name, connections string, idle load.IdleSet, maxBytes float64) row {
	return row{
		name:     name,
		title:    fmt.Sprintf("resident memory from %d to %d idle %s", fewIdle, manyIdle, connections),
		protocol: httpProtocol,
		rounds:   1,
		measure:  func(ctx context.Context, t turn) (sample, error) { return measureIdle(ctx, t, idle) },
		metrics:  []metric{perConnection},
		ratios:   []metric{perConnection},
		targets:  []target{{metric: perConnection, relation: atMost, bound: maxBytes}},
	}
}

func measureIdle(ctx context.Context, t turn, idle load.IdleSet) (sample, error) {
	if err := needFiles(manyIdle + spareFiles); err != nil {
		return nil, err
	}
	idle.Port = t.port
	defer idle.Close()
	residentAt := func(size int) (int64, error) {
		if err := idle.GrowTo(ctx, size); err != nil {
			return 0, err
		}
		if err := pause(ctx, settleTime); err != nil {
			return 0, err
		}
		return t.server.Resident()
	}
	small, err := residentAt(fewIdle)
	if err != nil {
		return nil, err
	}
	large, err := residentAt(manyIdle)
	if err != nil {
		return nil, err
	}
	if err := idle.Check(); err != nil {
		return nil, err
	}
	return sample{perConnection: float64(large-small) / (manyIdle - fewIdle)}, nil
}

func needFiles(count uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	if limit.Cur < count {
		return fmt.Errorf("ulimit -n is %d and must be at least %d", limit.Cur, count)
	}
	return nil
}
