//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/rota/rota/bench/compare/internal/delay"
	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/peer"
)

const (
	http2Connections = 64
	http2Streams     = 16
	longRoundTrip    = 50 * time.Millisecond
)

var (
	// h2load cannot saturate the fastest servers from one core, so the rate alone would not tell them apart.
	ratePerCPU = metric{name: "requests per CPU second", better: higher}
	uploadRate = metric{name: "rate of the upload", unit: " MiB/s", decimals: 1, better: higher}

	http2Servers = []string{rota, netHTTP, nginx, h2o}
	http2Flags   = []string{"--h2c"}
)

var (
	http2Row = h2loadRow("h2", "GET /plaintext", plaintext, http2Streams,
		target{ratePerCPU, h2o, atLeast, 1})
	http2TLSRow = func() row {
		r := h2loadRow("h2tls", "GET /plaintext with TLS", plaintext, http2Streams, target{ratePerCPU, h2o, atLeast, 1})
		r.protocol = httpsProtocol
		return r
	}()
	http2SingleRow = func() row {
		r := h2loadRow("h2single", "GET /plaintext", plaintext, 1, target{ratePerCPU, rotaHTTP1, atLeast, 0.85})
		r.workers, r.setups = 1, []setup{observed, {rotaHTTP1, observed.mode, observed.policy, nil}}
		return r
	}()
	http2StdRow = h2loadRow("h2std", "GET /std/plaintext, an http.Handler,", stdPlaintext, http2Streams,
		target{ratePerCPU, netHTTP, atLeast, 4}).among(rota, netHTTP)
	http2ConnectRow = func() row {
		r := h2loadRow("h2connect", "a unary connect-go call", peer.CallPath, http2Streams,
			target{ratePerCPU, netHTTP, atLeast, 2}).among(rota, netHTTP)
		r.standIns = []server{{name: rota, pkg: "./peers/rotaconnect"}, {name: netHTTP, pkg: "./peers/nethttpconnect"}}
		return r
	}()
	http2IdleRow = func() row {
		r := idleMemoryRow("h2idle", "HTTP/2 connections", load.IdleSet{Path: plaintext, HTTP2: true}, 4000).among(http2Servers...)
		r.flags = http2Flags
		return r
	}()
)

func h2loadRow(name, work, path string, streams int, targets ...target) row {
	return row{
		name: name, title: fmt.Sprintf("%s over HTTP/2, h2load -c%d -m%d", work, http2Connections, streams),
		protocol: httpProtocol, only: http2Servers, flags: http2Flags, needs: load.H2LoadProgram,
		measure: func(ctx context.Context, t turn) (sample, error) {
			job := load.Job{Connections: http2Connections, Depth: streams, Path: path, HTTP2: t.contestant.name != rotaHTTP1}
			measured, err := t.measureJob(ctx, load.H2Load, job)
			if err != nil {
				return nil, err
			}
			measured[ratePerCPU] = 1e6 / measured[cpuPerRequest]
			return measured, nil
		},
		metrics: []metric{ratePerCPU, rate, serverBusy, clientBusy},
		ratios:  []metric{ratePerCPU},
		targets: targets,
	}
}

func http2UploadRow(size int) row {
	return row{
		name: "h2upload", title: fmt.Sprintf("%d MiB uploaded over HTTP/2, with a round trip of %s", size/mebibyte, longRoundTrip),
		protocol: httpProtocol, only: []string{rota, netHTTP, h2o}, flags: http2Flags, rounds: fewRounds,
		measure: func(ctx context.Context, t turn) (sample, error) {
			address, stop, err := serveUpstream(func(client net.Conn) {
				// If this fails, the client sees its connection close.
				if server, err := net.Dial("tcp4", fmt.Sprint("127.0.0.1:", t.port)); err == nil {
					delay.Relay(client, server, longRoundTrip)
				}
			})
			if err != nil {
				return nil, err
			}
			defer stop()
			path := "/sha256"
			if t.contestant.name == h2o { // Debian's has no SHA-256 for handlers, so it is spared that work.
				path = load.Upload
			}
			took, err := load.UploadHTTP2(ctx, address, path, size)
			return sample{uploadRate: float64(size) / mebibyte / took.Seconds()}, err
		},
		metrics: []metric{uploadRate},
		ratios:  []metric{uploadRate},
		targets: []target{{uploadRate, netHTTP, atLeast, 2}},
	}
}
