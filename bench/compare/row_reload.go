//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

// The traffic of the rows that disturb a server.
const (
	keepAliveLanes = 64
	freshLanes     = 16
)

// reloadGap is short, so that a reload may begin while the last one's workers drain.
const reloadGap = 100 * time.Millisecond

var (
	failedRequests   = metric{name: "failed requests", worst: true}
	closedKeepAlives = metric{name: "keep-alive connections closed", worst: true}
	filesBefore      = metric{name: "primary's descriptors before"}
	filesAfter       = metric{name: "after"}
	filesGained      = metric{name: "descriptors gained", worst: true}
	served           = metric{name: "requests served"}
	slowest          = metric{name: "slowest request", unit: " ms", worst: true}
)

func reloadRow(reloads int) row {
	return row{
		name:     "reload",
		title:    fmt.Sprintf("%d reloads of two workers, under %d keep-alive and %d new connections", reloads, keepAliveLanes, freshLanes),
		protocol: httpProtocol, only: []string{rota}, setups: []setup{processMode}, workers: 2, rounds: fewRounds,
		measure: func(ctx context.Context, t turn) (sample, error) { return measureReloads(ctx, t, reloads) },
		metrics: []metric{failedRequests, closedKeepAlives, filesBefore, filesAfter, filesGained, served, slowest},
		targets: []target{none(failedRequests), none(closedKeepAlives), none(filesGained)},
	}
}

func measureReloads(ctx context.Context, t turn, reloads int) (sample, error) {
	before, err := descriptorsAtRest(ctx, t)
	if err != nil {
		return nil, err
	}
	traffic := load.StartTraffic(ctx, t.port, keepAliveLanes, freshLanes)
	err = reloadUnder(ctx, t, traffic, reloads)
	tally := traffic.Stop()
	t.explain(tally.Failures)
	if err != nil {
		return nil, err
	}
	after, err := descriptorsAtRest(ctx, t)
	return sample{
		failedRequests: float64(len(tally.Failures)), closedKeepAlives: float64(tally.Closed),
		filesBefore: float64(before), filesAfter: float64(after), filesGained: float64(after - before),
		served: float64(tally.Served), slowest: milliseconds(tally.Slowest),
	}, err
}

// reloadUnder fails unless the reloads were real, since doing nothing would also drop nothing.
func reloadUnder(ctx context.Context, t turn, traffic *load.Traffic, reloads int) error {
	first, err := t.operator.run(ctx, "status")
	if err != nil {
		return err
	}
	for range reloads {
		if err := pause(ctx, reloadGap); err != nil {
			return err
		}
		if _, err := t.operator.run(ctx, "reload"); err != nil {
			return err
		}
	}
	last, err := t.operator.awaitGeneration(ctx, 1+reloads)
	if err != nil {
		return err
	}
	return await(ctx, "new workers answer on every keep-alive connection", patience, func() (bool, error) {
		return !slices.ContainsFunc(traffic.Tally().Owners, func(pid int) bool {
			return hasWorker(first, pid) || !hasWorker(last, pid)
		}), nil
	})
}

func descriptorsAtRest(ctx context.Context, t turn) (int, error) {
	if err := pause(ctx, settleTime); err != nil {
		return 0, err
	}
	return t.server.Descriptors()
}

// explain shows the first few failures, for which a table has no room.
func (t turn) explain(failures []load.Failure) {
	for _, f := range failures[:min(len(failures), 5)] {
		_, _ = fmt.Fprintf(t.progress, "  a request failed after %s (last answered by PID %d): %v\n", f.Ended.Sub(f.Began), f.Owner, f.Err)
	}
}
