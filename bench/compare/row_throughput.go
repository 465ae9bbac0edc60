//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	stdPlaintext    = "/std/plaintext"
	busyConnections = 256
	warmUp          = 250 * time.Millisecond // Grows heaps and pools before the clock starts.
	saturated       = 90                     // Per cent of a core.
)

var (
	rate          = metric{name: "rate", unit: "/s"}
	cpuPerRequest = metric{name: "CPU per request", unit: " µs", decimals: 2}
	serverBusy    = metric{name: "server busy", unit: "%"}
	clientBusy    = metric{name: "client busy", unit: "%"}
)

var (
	plaintextRow = throughputRow("plaintext", "GET /plaintext", "/plaintext", busyConnections, 1,
		target{rate, fasthttp, atLeast, 1.3},
		target{rate, gnet, atLeast, 1})
	pipelinedRow = throughputRow("pipelined", "GET /plaintext, 16 deep", "/plaintext", busyConnections, 16,
		target{rate, fasthttp, atLeast, 2})
	echoRow = throughputRow("echo", "TCP echo of 64 bytes", load.Echo, busyConnections, 1,
		target{rate, gnet, atLeast, 1.15})
	stdRow = throughputRow("std", "GET /std/plaintext, an http.Handler", stdPlaintext, busyConnections, 1,
		target{rate, netHTTP, atLeast, 1.8}).among(rota, netHTTP)
	tlsRow = handshakeRow("tls", "GET /plaintext over TLS", httpsProtocol, "/plaintext",
		target{rate, netHTTP, atLeast, 2})
	webSocketRow = handshakeRow("websocket", "WebSocket echo of 64 bytes", httpProtocol, load.WebSocket,
		target{rate, netHTTP, atLeast, 1.3})
)

// crowdedRow also shows that busy connections alone are not shed, as a 503 fails the run.
var crowdedRow = func() row {
	r := throughputRow("crowded", "GET /plaintext", "/plaintext", 10_000, 1)
	// The server's CPU time would include opening and closing so many.
	r.metrics, r.ratios, r.caveat = []metric{rate, clientBusy}, []metric{rate}, nil
	return r
}()

func throughputRow(name, work, path string, connections, depth int, targets ...target) row {
	protocol := httpProtocol
	if path == load.Echo {
		protocol = echoProtocol
	}
	return row{
		name:     name,
		title:    fmt.Sprintf("%s, %d connections", work, connections),
		protocol: protocol,
		measure: func(ctx context.Context, t turn) (sample, error) {
			return measureThroughput(ctx, t, load.Job{Port: t.port, Connections: connections, Depth: depth, Path: path})
		},
		metrics: []metric{rate, cpuPerRequest, serverBusy, clientBusy},
		ratios:  []metric{rate, cpuPerRequest},
		targets: targets,
		caveat:  bottleneck,
	}
}

// handshakeRow measures on the connections that it warmed up, so that their
// handshakes are in no figure. An external client could not.
func handshakeRow(name, work, protocol, path string, targets ...target) row {
	r := throughputRow(name, work, path, busyConnections, 1, targets...).among(rota, netHTTP)
	r.protocol = protocol
	r.measure = withClient(func(ctx context.Context, t turn, client *load.Client) (sample, error) {
		if err := client.Add(ctx, load.Job{Port: t.port, Connections: busyConnections, Depth: 1, Path: path, TLS: t.tls}); err != nil {
			return nil, err
		}
		if _, err := client.Run(ctx, t.warmUp()); err != nil {
			return nil, err
		}
		results, used, err := t.runClient(ctx, client)
		if err != nil {
			return nil, err
		}
		return throughputSample(results[0], used), nil
	})
	return r
}

func measureThroughput(ctx context.Context, t turn, job load.Job) (sample, error) {
	if err := needFiles(uint64(job.Connections) + spareFiles); err != nil {
		return nil, err
	}
	return t.measureJob(ctx, t.options.runLoad, job, t.warmUp())
}

// measureJob runs the job twice: to warm up, and for the length of a turn.
func (t turn) measureJob(ctx context.Context, run func(context.Context, load.Job) (load.Result, error), job load.Job, warm time.Duration) (sample, error) {
	job.Duration = warm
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
	return sample{
		rate:          result.Rate(),
		cpuPerRequest: serverCPU.Seconds() * 1e6 / float64(result.Replies),
		serverBusy:    percent(serverCPU, result.Elapsed),
		clientBusy:    percent(result.ClientCPU, result.Elapsed),
	}
}

// bottleneck says when something other than the server set the rate.
func bottleneck(r rounds) string {
	var clientBound, disturbed int
	for _, s := range r {
		switch {
		case s[clientBusy] >= saturated && s[clientBusy] > s[serverBusy]:
			clientBound++
		case s[serverBusy] < saturated:
			disturbed++
		}
	}
	var caveat string
	if clientBound > 0 {
		caveat += fmt.Sprintf(" The client's core, not the server's, was the saturated one in %d of %d rounds, so the rate is a lower bound.",
			clientBound, len(r))
	}
	if disturbed > 0 {
		caveat += fmt.Sprintf(" Neither side kept its core busy in %d of %d rounds; other work may have shared them.",
			disturbed, len(r))
	}
	return strings.TrimSpace(caveat)
}
