//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/bench/compare/internal/relay"
)

const (
	forwarded     = "/up"
	failoverLanes = 32
)

var failedGets = metric{name: "failed GETs", worst: true}

var (
	forwardRow = func() row {
		r := callingRow("forward", "a small reply through a reverse proxy", load.Job{Connections: busyConnections, Depth: 1, Path: forwarded + plaintext},
			target{ratePerCPU, haproxy, atLeast, 1.1}, target{ratePerCPU, nginx, atLeast, 1.1}).among(rota, haproxy, nginx)
		r.forwards = []server{originServer}
		return r
	}()
	fanOutRow = func() row {
		r := callingRow("fanout", "a handler that makes three calls at once", load.Job{Connections: relayConnections, Depth: 1, Path: relay.FanOutPath},
			target{ratePerCPU, netHTTP, atLeast, 3}).among(rota, netHTTP)
		r.relays, r.standIns = true, upstreamRow.standIns
		return r
	}()
	failoverRow = row{
		name: "failover", title: fmt.Sprintf("SIGKILL of one of three upstreams, under %d GETs at a time", failoverLanes),
		protocol: httpProtocol, only: []string{rota}, forwards: []server{originServer, originServer, originServer},
		measure: measureFailover, metrics: []metric{served, failedGets}, targets: []target{none(failedGets)},
	}
)

// callingRow goes by CPU time, as the client's core, which also runs the upstream, may be the limit.
func callingRow(name, work string, job load.Job, targets ...target) row {
	return row{
		name: name, title: fmt.Sprintf("%s, %d connections", work, job.Connections), protocol: httpProtocol, rounds: reachRounds,
		measure: func(ctx context.Context, t turn) (sample, error) {
			measured, err := t.measureJob(ctx, load.Bench, job)
			if err != nil {
				return nil, err
			}
			measured[ratePerCPU] = 1e6 / measured[cpuPerRequest]
			return measured, nil
		},
		metrics: []metric{ratePerCPU, rate, tailLatency, serverBusy, clientBusy}, ratios: []metric{ratePerCPU}, targets: targets,
	}
}

func greeted(ctx context.Context, port int) error {
	reply, err := load.Get(ctx, port, forwarded+plaintext)
	if err != nil {
		return err
	}
	return reply.Expect(peer.Greeting)
}

func measureFailover(ctx context.Context, t turn) (sample, error) {
	var good, bad atomic.Int64
	var stop atomic.Bool
	var lanes sync.WaitGroup
	for range failoverLanes {
		lanes.Go(func() {
			for !stop.Load() {
				if greeted(ctx, t.port) == nil {
					good.Add(1)
				} else {
					bad.Add(1)
				}
			}
		})
	}
	goOn := func() error {
		enough := good.Load() + 10*failoverLanes
		return errors.Join(pause(ctx, t.options.duration/2), await(ctx, "requests are served", patience, func() (bool, error) { return good.Load() > enough, nil }))
	}
	err := goOn()
	t.origins[0].Stop()
	err = errors.Join(err, goOn())
	stop.Store(true)
	lanes.Wait()
	return sample{served: float64(good.Load()), failedGets: float64(bad.Load())}, err
}

func slowReaderRow(size int64) row {
	return row{
		name: "slowreader", title: fmt.Sprintf("%.3g GiB through a reverse proxy to a reader of 128 MiB/s", float64(size)/gibibyte),
		protocol: httpProtocol, only: []string{rota}, forwards: []server{netHTTPServer}, rounds: 1,
		metrics: []metric{transferRate, peakGrowth}, targets: []target{{metric: peakGrowth, relation: under, bound: 2}},
		measure: func(ctx context.Context, t turn) (sample, error) {
			if err := greeted(ctx, t.port); err != nil { // Or reading the program's code from disk would count.
				return nil, err
			}
			start := time.Now()
			growth, err := peakGrowthDuring(t, func() error { return readSlowly(ctx, t.port, size) })
			return sample{peakGrowth: growth, transferRate: float64(size) / mebibyte / time.Since(start).Seconds()}, err
		},
	}
}

type byteCount int64

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

func readSlowly(ctx context.Context, port int, size int64) error {
	const longestHead = 1024
	conn, err := load.Dial(ctx, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	var got byteCount
	if err := errors.Join(conn.AskToTheEnd(fmt.Sprint(forwarded, "/bytes?n=", size)), conn.Download(ctx, &got, slowRate)); err != nil {
		return err
	}
	if head := int64(got) - size; head <= 0 || head > longestHead {
		return fmt.Errorf("%w: a download of %d bytes came to %d with its head", load.ErrWrongReply, size, got)
	}
	return nil
}
