//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	plaintext       = "/plaintext"
	stdPlaintext    = "/std/plaintext"
	busyConnections = 256
)

var (
	rate          = metric{name: "rate", unit: "/s", better: higher}
	cpuPerRequest = metric{name: "CPU per request", unit: " µs", decimals: 2, better: lower}
	tailLatency   = metric{name: "p99", unit: " ms", decimals: 2, better: lower}
	serverBusy    = metric{name: "server busy", unit: "%"}
	clientBusy    = metric{name: "client busy", unit: "%"}
)

var (
	plaintextRow = throughputRow("plaintext", "GET /plaintext", plaintext, busyConnections, 1,
		target{rate, fasthttp, atLeast, 1.45},
		target{rate, gnet, atLeast, 1.15},
		target{rate, floor, atLeast, 0.9}).joinedBy(rotaNoUring, floor)
	pipelinedRow = throughputRow("pipelined", "GET /plaintext, 16 deep", plaintext, busyConnections, 16,
		target{rate, fasthttp, atLeast, 2.5}).joinedBy(rotaNoUring, floor)
	jsonRow = throughputRow("json", "GET /json", load.JSON, busyConnections, 1,
		target{rate, fasthttp, atLeast, 1.3}).joinedBy(rotaNoUring).canning("json")
	stdRow = throughputRow("std", "GET /std/plaintext, an http.Handler", stdPlaintext, busyConnections, 1,
		target{rate, netHTTP, atLeast, 2.2}).among(rota, rotaNoUring, netHTTP, fasthttp)
	echoRow = throughputRow("echo", "TCP echo of 64 bytes", load.Echo, busyConnections, 1,
		target{rate, gnet, atLeast, 1.3}).joinedBy(rotaNoUring, floor)
	getRow = throughputRow("get64k", "a 64 KiB response", load.Download, bodyConnections, 1,
		noWorseThanGo(rate)...).canning("download")
	// nginx would answer without waiting for the body.
	postRow = throughputRow("post64k", "a 64 KiB upload", load.Upload, bodyConnections, 1,
		noWorseThanGo(rate)...).among(rota, netHTTP, fasthttp, gnet, node).canning("upload")
	tlsRow = handshakeRow("tls", "GET /plaintext over TLS", httpsProtocol, plaintext,
		target{rate, netHTTP, atLeast, 2}).among(rota, netHTTP, fasthttp, node, nginx)
	webSocketRow = handshakeRow("websocket", "WebSocket echo of 64 bytes", httpProtocol, load.WebSocket,
		target{rate, netHTTP, atLeast, 1.3}).among(rota, netHTTP)
)

const bodyConnections = 64

// crowdedRow also shows that busy connections alone are not shed, as a 503 fails the turn.
var crowdedRow = func() row {
	r := throughputRow("crowded", "GET /plaintext", plaintext, 10_000, 1,
		target{rate, fasthttp, atLeast, 1.3}).joinedBy(rotaNoUring, floor)
	r.rounds, r.stretch = usualRounds, 3 // Each connection needs the time for several requests.
	return r
}()

var unpinnedRow = func() row {
	r := throughputRow("unpinned", "GET /plaintext, server and client sharing every core", plaintext, busyConnections, 1)
	r.workers, r.rounds, r.saturates = everyCore, usualRounds, false
	return r
}()

// rateRow is a row, still without its measure, whose samples come from throughputSample.
func rateRow(name, title string, targets []target) row {
	return row{
		name: name, title: title, protocol: httpProtocol, rounds: reachRounds, plotted: true,
		metrics:   []metric{rate, cpuPerRequest, tailLatency, serverBusy, clientBusy},
		ratios:    []metric{rate, cpuPerRequest, tailLatency},
		targets:   targets,
		saturates: true,
	}
}

func throughputRow(name, work, path string, connections, depth int, targets ...target) row {
	r := rateRow(name, fmt.Sprintf("%s, %d connections", work, connections), targets)
	if path == load.Echo {
		r.protocol = echoProtocol
	}
	r.measure = func(ctx context.Context, t turn) (sample, error) {
		if err := needFiles(uint64(connections) + spareFiles); err != nil {
			return nil, err
		}
		job := load.Job{Port: t.port, Connections: connections, Depth: depth, Path: path}
		if t.options.load == "" {
			return t.measureOnWarmConnections(ctx, job)
		}
		return t.measureJob(ctx, load.External(t.options.load).Run, job)
	}
	return r
}

// handshakeRow always has the built-in client, which keeps handshakes out of every figure.
func handshakeRow(name, work, protocol, path string, targets ...target) row {
	r := rateRow(name, fmt.Sprintf("%s, %d connections", work, busyConnections), targets)
	r.protocol, r.rounds = protocol, usualRounds
	r.measure = func(ctx context.Context, t turn) (sample, error) {
		return t.measureOnWarmConnections(ctx, load.Job{Port: t.port, Connections: busyConnections, Depth: 1, Path: path, TLS: t.tls})
	}
	return r
}

func (t turn) measureOnWarmConnections(ctx context.Context, job load.Job) (sample, error) {
	job.Timed = true
	return withClient(func(ctx context.Context, t turn, client *load.Client) (sample, error) {
		if err := t.warm(ctx, client, job); err != nil {
			return nil, err
		}
		results, used, err := t.runClient(ctx, client)
		if err != nil {
			return nil, err
		}
		return throughputSample(results[0], used), nil
	})(ctx, t)
}

// measureJob runs the job twice: to warm up, and for the length of a turn.
func (t turn) measureJob(ctx context.Context, run func(context.Context, load.Job) (load.Result, error), job load.Job) (sample, error) {
	job.Duration = t.warmUp()
	if _, err := run(ctx, job); err != nil {
		return nil, err
	}
	job.Duration = t.options.duration
	var result load.Result
	used, err := cpuDuring(t.server, func() (err error) {
		result, err = run(ctx, job)
		return err
	})
	if err != nil {
		return nil, err
	}
	return throughputSample(result, used), nil
}

func throughputSample(result load.Result, serverCPU time.Duration) sample {
	measured := sample{
		rate:          result.Rate(),
		cpuPerRequest: serverCPU.Seconds() * 1e6 / float64(result.Replies),
		serverBusy:    percent(serverCPU, result.Elapsed),
		clientBusy:    percent(result.ClientCPU, result.Elapsed),
	}
	if result.P99 > 0 { // Not every client knows it.
		measured[tailLatency] = milliseconds(result.P99)
	}
	return measured
}
