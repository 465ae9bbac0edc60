//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	jobTime           = 100 * time.Millisecond
	fewJobs, manyJobs = 8, 64
	lightInterval     = 4 * time.Millisecond

	// overloadConnections leaves one free for each light request until replies take four seconds.
	overloadConnections = 1000
)

var (
	besideFew  = metric{name: "p99 beside 8", unit: " ms", decimals: 2, better: lower}
	besideMany = metric{name: "p99 beside 64", unit: " ms", decimals: 2, better: lower}
	jobsGrowth = metric{name: "64 ÷ 8", unit: "×", decimals: 2}
	slicedRate = metric{name: "sliced ÷ unsliced", unit: "%", decimals: 1}
)

var (
	cpuRow = row{
		name: "cpu", title: "GET /plaintext beside 8, then 64, CPU jobs of 100 ms",
		protocol: httpProtocol, only: []string{rota, netHTTP}, rounds: fewRounds, stretch: 4,
		measure: func(ctx context.Context, t turn) (sample, error) {
			p99, err := latencyBesideJobs(ctx, t, "slice", fewJobs, manyJobs)
			return sample{besideFew: p99[0], besideMany: p99[1], jobsGrowth: p99[1] / p99[0]}, err
		},
		metrics: []metric{besideFew, besideMany, jobsGrowth},
		ratios:  []metric{besideFew},
		targets: []target{{besideFew, netHTTP, atMost, 1.0 / 30}, {metric: jobsGrowth, relation: under, bound: 2}},
	}
	poolRow = row{
		name: "pool", title: "GET /plaintext beside 8 such jobs on the CPU pool",
		protocol: httpProtocol, only: []string{rota, netHTTP}, rounds: fewRounds, stretch: 4,
		measure: func(ctx context.Context, t turn) (sample, error) {
			p99, err := latencyBesideJobs(ctx, t, "pool", fewJobs)
			return sample{besideFew: p99[0]}, err
		},
		metrics: []metric{besideFew},
		ratios:  []metric{besideFew},
		targets: []target{{besideFew, netHTTP, atMost, 0.1}},
	}
	slicedRow = row{
		name: "sliced", title: "throughput of 8 such jobs at a time",
		protocol: httpProtocol, only: []string{rota}, rounds: fewRounds,
		measure: measureSlicing,
		metrics: []metric{slicedRate},
		targets: []target{{metric: slicedRate, relation: atLeast, bound: 90}},
	}
)

// cpuJob returns how many rounds take jobTime on this machine, and their result.
var cpuJob = sync.OnceValues(func() (rounds int, result string) {
	var sum [sha256.Size]byte
	for start := time.Now(); time.Since(start) < jobTime; {
		for range 1000 {
			sum, rounds = sha256.Sum256(sum[:]), rounds+1
		}
	}
	return rounds, fmt.Sprintf("%x", sum)
})

func runJob(ctx context.Context, port int, how string) error {
	rounds, result := cpuJob()
	reply, err := load.Get(ctx, port, fmt.Sprintf("/cpu?rounds=%d&how=%s", rounds, how))
	if err != nil {
		return err
	}
	return reply.Expect(result)
}

// latencyBesideJobs keeps each number of jobs running in turn, and returns a p99 for each.
func latencyBesideJobs(ctx context.Context, t turn, how string, counts ...int) ([]float64, error) {
	p99 := make([]float64, len(counts))
	if err := runJob(ctx, t.port, how); err != nil { // With 64 running, none may finish to be checked.
		return p99, err
	}
	var jobs sync.WaitGroup
	defer jobs.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	running := 0
	for i, count := range counts {
		for ; running < count; running++ {
			jobs.Go(func() {
				for ctx.Err() == nil {
					if err := runJob(ctx, t.port, how); err != nil {
						stop(err)
					}
				}
			})
		}
		err := pause(ctx, warmUp)
		if err == nil {
			p99[i], err = lightLatency(ctx, t, overloadConnections)
		}
		if err != nil {
			return p99, err
		}
	}
	return p99, nil
}

// lightLatency returns the p99, in milliseconds, of GET /plaintext at a steady rate.
func lightLatency(ctx context.Context, t turn, connections int) (float64, error) {
	job := load.Job{Port: t.port, Connections: connections, Loops: 1, Depth: 1, Path: plaintext, Interval: lightInterval, Duration: t.options.duration}
	result, err := load.Bench(ctx, job, func() {})
	return milliseconds(result.P99), err
}

func measureSlicing(ctx context.Context, t turn) (sample, error) {
	cpuJob() // Before the clock starts.
	took := map[string]time.Duration{}
	// In this order, a drift in the machine's speed falls on both alike.
	for _, how := range []string{"slice", "block", "block", "slice"} {
		start := time.Now()
		var jobs errgroup.Group
		for range fewJobs {
			jobs.Go(func() error { return runJob(ctx, t.port, how) })
		}
		if err := jobs.Wait(); err != nil {
			return nil, err
		}
		took[how] += time.Since(start)
	}
	return sample{slicedRate: percent(took["block"], took["slice"])}, nil
}
