//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/overload"
	"github.com/rota/rota/bench/compare/internal/peer"
)

const (
	overloadJob  = 5 * time.Millisecond
	overloadTime = 8 * time.Second
	giveUpAfter  = time.Second
	// recoveryTime is how long the load stays at a quarter of capacity afterwards, and so the longest recovery that shows.
	recoveryTime = 4 * time.Second
	cheapRate    = 50
)

var (
	goodputAt3  = metric{name: "goodput at 3×", unit: "%", better: higher}
	goodputAt10 = metric{name: "goodput at 10×", unit: "%", better: higher}
	recovery    = metric{name: "recovery", unit: " s", decimals: 1, better: lower}
	cheapServed = metric{name: "cheap route served", unit: "%", decimals: 1, better: higher}
)

var (
	overloadComputesRow   = overloadRow("computes", "computes 5 ms on the loop", overload.Computes, 85)
	overloadAwaitsRow     = overloadRow("awaits", "awaits 5 ms, then computes 5 ms", overload.Awaits, 85)
	overloadStdRow        = overloadRow("std", "is an http.Handler, and computes 5 ms", overload.Std, 85)
	overloadDependencyRow = overloadRow("dependency", "offloads to a dependency with 20 slots of 100 ms", overload.Dependency, 0)
	overloadGuardedRow    = overloadRow("guarded", "offloads to that dependency behind a Guard of 20", overload.Guarded, 95).among(rota)
	overloadAdaptiveRow   = overloadRow("adaptive", "offloads to that dependency behind a Guard that finds its limit", overload.Adaptive, 85).among(rota)
)

// overloadRow takes the least goodput in per cent, or 0 if there is no such target.
func overloadRow(name, handler, path string, goodput float64) row {
	targets := []target{{metric: recovery, relation: atMost, bound: 2}, {metric: cheapServed, relation: atLeast, bound: 99}}
	if goodput > 0 {
		targets = append(targets, target{metric: goodputAt3, relation: atLeast, bound: goodput}, target{metric: goodputAt10, relation: atLeast, bound: goodput})
	}
	return row{
		name: "overload-" + name, title: "3 and 10 times the capacity of a handler that " + handler,
		protocol: httpProtocol, only: []string{rota, netHTTP}, rounds: fewRounds,
		standIns: []server{{name: rota, pkg: "./peers/rotaoverload"}},
		measure:  func(ctx context.Context, t turn) (sample, error) { return measureOverload(ctx, t.port, path) },
		metrics:  []metric{goodputAt3, goodputAt10, recovery, cheapServed}, targets: targets,
	}
}

// errand is a request, and the body of its reply.
type errand struct {
	port       int
	path, body string
}

func measureOverload(ctx context.Context, port int, path string) (sample, error) {
	perJob, _ := cpuJob()
	rounds := strconv.Itoa(perJob / int(jobTime/overloadJob))
	if path == overload.Dependency || path == overload.Guarded || path == overload.Adaptive {
		rounds = "0"
	}
	heavy, cheap := errand{port, path + "?rounds=" + rounds, overload.Rehash(rounds)}, errand{port, plaintext, peer.Greeting}
	capacity, err := heavy.capacity(ctx, rounds == "0")
	if err != nil {
		return nil, err
	}
	measured := sample{recovery: 0, cheapServed: 100}
	for i, goodput := range []metric{goodputAt3, goodputAt10} {
		if err := await(ctx, "the last load is worked off", time.Minute, func() (bool, error) { return heavy.run(ctx) }); err != nil {
			return nil, err
		}
		var during, beside, after []bool
		var loads errgroup.Group
		start := time.Now()
		loads.Go(func() (err error) {
			during, err = heavy.offer(ctx, start, capacity*[]float64{3, 10}[i], overloadTime)
			return err
		})
		loads.Go(func() (err error) { beside, err = cheap.offer(ctx, start, cheapRate, overloadTime); return err })
		loads.Go(func() (err error) {
			after, err = heavy.offer(ctx, start.Add(overloadTime), capacity/4, recoveryTime)
			return err
		})
		if err := loads.Wait(); err != nil {
			return nil, err
		}
		measured[goodput] = 100 * countServed(during) / capacity / overloadTime.Seconds()
		measured[cheapServed] = min(measured[cheapServed], 100*countServed(beside)/float64(len(beside)))
		for n, served := range after {
			if !served {
				measured[recovery] = max(measured[recovery], recoveryTime.Seconds()*float64(n+1)/float64(len(after)))
			}
		}
	}
	return measured, nil
}

func countServed(outcomes []bool) float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(outcomes), func(served bool) bool { return !served })))
}

// run reports whether e was served before its client gave up. A refusal is no error.
func (e errand) run(parent context.Context) (served bool, err error) {
	ctx, cancel := context.WithTimeout(parent, giveUpAfter)
	defer cancel()
	reply, err := load.Get(ctx, e.port, e.path)
	switch {
	case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return false, parent.Err()
	case err != nil:
		return false, err
	case reply.Status == http.StatusServiceUnavailable, reply.Status == http.StatusTooManyRequests:
		return false, nil
	default:
		return true, reply.Expect(e.body)
	}
}

// offer sends e at a steady rate from start, whatever becomes of the requests before, and returns which were served.
func (e errand) offer(ctx context.Context, start time.Time, rate float64, length time.Duration) ([]bool, error) {
	served := make([]bool, max(int(rate*length.Seconds()), 1))
	requests, ctx := errgroup.WithContext(ctx)
	for i := 0; i < len(served) && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(start.Add(length * time.Duration(i) / time.Duration(len(served)))))
		requests.Go(func() (err error) {
			served[i], err = e.run(ctx)
			return err
		})
	}
	return served, requests.Wait()
}

// capacity returns how many are served in a second to just enough clients, each of which waits for its reply.
func (e errand) capacity(ctx context.Context, waits bool) (float64, error) {
	const length = 2 * time.Second
	clients := 8
	if waits {
		clients = overload.Slots * 3 / 2
	}
	var served atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for range clients {
		group.Go(func() error {
			for time.Since(start) < length {
				ok, err := e.run(ctx)
				if err != nil || !ok {
					return errors.Join(err, fmt.Errorf("%s was not served within capacity", e.path))
				}
				served.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(served.Load()) / time.Since(start).Seconds(), err
}
