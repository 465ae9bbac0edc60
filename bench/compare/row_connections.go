//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rota/rota/bench/compare/internal/load"
)

// churnConnections is enough to keep every server busy.
const churnConnections = 128

var (
	// The kernel does both sides of a handshake on the client's core, which is often the limit. CPU time still tells.
	churnRow = connectRow("churn", "", append(noWorseThanGo(rate), noWorseThanGo(cpuPerRequest)...)).joinedBy(rotaNoUring).canning("close")

	connectionsRow = func() row {
		r := connectRow("connections", ", two workers", []target{{rate, node, atLeast, 2}}).among(rota, node)
		r.setups, r.workers, r.rounds = []setup{processMode, workerMode, kernelPolicy}, 2, fewRounds
		return r
	}()
)

func connectRow(name, condition string, targets []target) row {
	r := rateRow(name, fmt.Sprintf("one GET /plaintext per connection, %d at a time%s", churnConnections, condition), targets)
	r.measure = func(ctx context.Context, t turn) (sample, error) {
		return t.measureJob(ctx, load.Churn, load.Job{Connections: churnConnections, Path: plaintext})
	}
	return r
}
