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

// busyJob keeps a server's core busy.
var busyJob = load.Job{Connections: busyConnections, Depth: 1, Path: plaintext}

var (
	rate          = metric{name: "rate", unit: "/s", better: higher}
	cpuPerRequest = metric{name: "CPU per request", unit: " µs", decimals: 2, better: lower}
	tailLatency   = metric{name: "p99", unit: " ms", decimals: 2, better: lower}
	serverBusy    = metric{name: "server busy", unit: "%"}
	starved       = metric{name: "starved"} // No column: 1 for a round in which some connection was.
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
		noWorseThanGo(rate)...).joinedBy(rotaNoUring).canning("download")
	// nginx would answer without waiting for the body.
	postRow = throughputRow("post64k", "a 64 KiB upload", load.Upload, bodyConnections, 1,
		noWorseThanGo(rate)...).among(rota, rotaNoUring, netHTTP, fasthttp, gnet, node).canning("upload")
	webSocketRow = throughputRow("websocket", "WebSocket echo of 64 bytes", load.WebSocket, busyConnections, 1,
		target{rate, netHTTP, atLeast, 1.3}).among(rota, rotaNoUring, netHTTP, gws)
)

var tlsRow = func() row {
	r := throughputRow("tls", "GET /plaintext over TLS", plaintext, busyConnections, 1,
		target{rate, netHTTP, atLeast, 2}).among(rota, rotaNoUring, netHTTP, fasthttp, node, nginx)
	r.protocol, r.rounds = httpsProtocol, fewRounds
	return r
}()

const bodyConnections = 64

// crowdedRow also shows that busy connections alone are not shed, as a 503 fails the turn.
var crowdedRow = func() row {
	r := throughputRow("crowded", "GET /plaintext", plaintext, 10_000, 1,
		target{rate, fasthttp, atLeast, 1.5}).joinedBy(rotaNoUring, floor)
	r.rounds, r.stretch = usualRounds, 2 // Each connection needs the time for several requests.
	return r
}()

var unpinnedRow = func() row {
	r := throughputRow("unpinned", "GET /plaintext, server and client sharing every core", plaintext, busyConnections, 1).joinedBy(rotaNoUring)
	r.workers, r.rounds, r.saturates = everyCore, fewRounds, false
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
		generator := load.Bench
		if t.options.load != "" && (path == plaintext || path == stdPlaintext || path == load.Echo) && t.tls == nil {
			generator = load.External(t.options.load)
		}
		return t.measureJob(ctx, generator, load.Job{Connections: connections, Depth: depth, Path: path})
	}
	return r
}

func throughputSample(result load.Result, serverCPU time.Duration) sample {
	measured := sample{
		rate:          result.Rate(),
		cpuPerRequest: serverCPU.Seconds() * 1e6 / float64(result.Replies),
		serverBusy:    percent(serverCPU, result.Elapsed),
		clientBusy:    percent(result.ClientCPU, result.Elapsed),
	}
	if result.P99 > 0 { // Not every client knows it.
		measured[medianLatency], measured[tailLatency] = milliseconds(result.P50), milliseconds(result.P99)
	}
	if result.Starved {
		measured[starved] = 1
	}
	return measured
}
