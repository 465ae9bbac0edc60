//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

var ratePerCore = metric{name: "rate per core of the generator", unit: "/s", better: higher}

// In these rows the contestants are load generators, and each one's stand-in is the server that it loads.
var (
	generatorRow = generatorsRow("generator", "the epoll floor", floorServer, ratePerCore,
		target{ratePerCore, wrk, atLeast, 1})
	agreementRow = func() row {
		reported := metric{name: "reported rate", unit: "/s"}
		r := generatorsRow("agreement", "net/http, which both saturate", netHTTPServer, reported,
			target{reported, wrk, atLeast, 0.9}, target{reported, wrk, atMost, 1.1})
		r.saturates, r.rounds = true, pairedRounds
		return r
	}()
)

func generatorsRow(name, description string, loaded server, figure metric, targets ...target) row {
	forRota, forWrk := loaded, loaded
	forRota.name, forWrk.name = rota, wrk
	reportedTail := metric{name: "reported p99", unit: " ms", decimals: 2}
	return row{
		name: name, title: fmt.Sprintf("`rota bench` and wrk, %d connections to %s", busyConnections, description),
		protocol: httpProtocol, only: []string{rota, wrk}, standIns: []server{forRota, forWrk},
		stretch: 2, // wrk runs for whole seconds.
		measure: func(ctx context.Context, t turn) (sample, error) {
			generator := load.RotaBench(t.program)
			if t.contestant.name == wrk {
				generator = load.Wrk(t.program)
			}
			measured, err := t.measureJob(ctx, generator, busyJob)
			if err != nil {
				return nil, err
			}
			measured[figure], measured[reportedTail] = measured[rate], measured[tailLatency]
			measured[ratePerCore] = measured[rate] * 100 / measured[clientBusy]
			return measured, nil
		},
		metrics: []metric{figure, reportedTail, serverBusy, clientBusy},
		ratios:  []metric{figure},
		targets: targets,
	}
}
