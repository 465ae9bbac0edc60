//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

var (
	othersFailed    = metric{name: "failures elsewhere", worst: true}
	refusedConnects = metric{name: "refused", worst: true}
	ownKeepAlives   = metric{name: "its keep-alive connections lost"}
	ownFresh        = metric{name: "new connections lost with it", worst: true}
	replacedAfter   = metric{name: "replacement serves after", unit: " ms", worst: true}
)

var crashRow = row{
	name:     "crash",
	title:    fmt.Sprintf("SIGKILL of one of two workers, under %d keep-alive and %d new connections", keepAliveLanes, freshLanes),
	protocol: httpProtocol, only: []string{rota}, setups: []setup{processMode}, workers: 2,
	measure: measureCrash,
	metrics: []metric{othersFailed, refusedConnects, replacedAfter, ownKeepAlives, ownFresh, served},
	targets: []target{none(othersFailed), none(refusedConnects), {metric: replacedAfter, relation: under, bound: 1000}},
}

// killing is the death of a worker, at some moment from before to after.
type killing struct {
	pid           int
	before, after time.Time
}

func measureCrash(ctx context.Context, t turn) (sample, error) {
	status, err := t.operator.run(ctx, "status")
	if err != nil {
		return nil, err
	}
	traffic := load.StartTraffic(ctx, t.port, keepAliveLanes, freshLanes)
	defer traffic.Stop()
	if err := pause(ctx, t.options.duration/2); err != nil {
		return nil, err
	}
	k := killing{pid: status.Workers[0].PID, before: time.Now()}
	if owners := traffic.Tally().Owners; !slices.Contains(owners, k.pid) || !slices.Contains(owners, status.Workers[1].PID) {
		return nil, errors.New("a worker has no keep-alive connection, so the kill would show nothing")
	}
	if err := t.server.KillWorker(k.pid); err != nil {
		return nil, err
	}
	k.after = time.Now()

	var replaced time.Time
	err = await(ctx, "a replacement answers", patience, func() (bool, error) {
		for pid, seen := range traffic.Tally().FirstSeen {
			if !hasWorker(status, pid) && (replaced.IsZero() || seen.Before(replaced)) {
				replaced = seen
			}
		}
		return !replaced.IsZero(), nil
	})
	if err := errors.Join(err, pause(ctx, t.options.duration/2)); err != nil {
		return nil, err
	}
	tally := traffic.Stop()
	measured := sample{
		othersFailed: 0, refusedConnects: 0, ownKeepAlives: 0, ownFresh: 0,
		replacedAfter: milliseconds(replaced.Sub(k.before)), served: float64(tally.Served),
	}
	var unexpected []load.Failure
	for _, f := range tally.Failures {
		kind := k.classify(f)
		measured[kind]++
		if kind == othersFailed || kind == refusedConnects {
			unexpected = append(unexpected, f)
		}
	}
	t.explain(unexpected)
	return measured, nil
}

// classify returns the column that a failure counts in. A dead worker takes nothing more,
// so it excuses only the new connections that were in flight: at most one for each lane.
func (k killing) classify(f load.Failure) metric {
	switch {
	case errors.Is(f.Err, syscall.ECONNREFUSED):
		return refusedConnects
	case !errors.Is(f.Err, load.ErrLost), errors.Is(f.Err, os.ErrDeadlineExceeded), f.Ended.Before(k.before):
		return othersFailed // A death closes connections. It does not garble them or leave them hanging.
	case f.Owner == k.pid:
		return ownKeepAlives
	case f.Owner == 0 && f.Began.Before(k.after):
		return ownFresh
	}
	return othersFailed
}
