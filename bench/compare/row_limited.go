//go:build linux

package main

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/compare/internal/load"
)

// The demo's semaphore, and the work that it guards.
const (
	permits      = 8
	queueTimeout = 200 * time.Millisecond
	permitTime   = 100 * time.Millisecond
	limitedTime  = 5 * time.Second
)

var (
	capacityUsed = metric{name: "successes ÷ capacity", unit: "%", decimals: 1}
	refused      = metric{name: "refused with 429", unit: "%", decimals: 1}
	longestWait  = metric{name: "longest wait", unit: " ms"}
)

var limitedRow = row{
	name: "limited", title: "GET /limited?ms=100, offered three times its capacity",
	protocol: httpProtocol, only: []string{rota}, rounds: fewRounds,
	measure: measureLimited,
	metrics: []metric{capacityUsed, refused, longestWait},
	targets: []target{
		{metric: capacityUsed, relation: atLeast, bound: 95},
		{metric: longestWait, relation: under, bound: milliseconds(queueTimeout) + 50},
	},
}

func measureLimited(ctx context.Context, t turn) (sample, error) {
	// Package bench does not time refusals, so this row has an open loop of its own.
	const interval = permitTime / permits / 3
	replies := make([]load.Reply, limitedTime/interval)
	requests, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for i := 0; i < len(replies) && ctx.Err() == nil; i++ {
		time.Sleep(time.Duration(i)*interval - time.Since(start))
		requests.Go(func() (err error) {
			replies[i], err = load.Get(ctx, t.port, "/limited?ms=100")
			return err
		})
	}
	if err := requests.Wait(); err != nil {
		return nil, err
	}
	elapsed := time.Since(start)
	var successes int
	var longest time.Duration
	for _, reply := range replies {
		if reply.Status != http.StatusTooManyRequests {
			if err := reply.Expect("ok"); err != nil {
				return nil, err
			}
			successes++
			reply.Took -= permitTime
		}
		longest = max(longest, reply.Took)
	}
	return sample{
		capacityUsed: percent(time.Duration(successes)*permitTime, elapsed*permits),
		refused:      100 - 100*float64(successes)/float64(len(replies)),
		longestWait:  milliseconds(longest),
	}, nil
}
