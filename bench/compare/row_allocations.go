//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/rota/rota/bench/compare/internal/load"
)

const adminProtocol = "admin"

var (
	requestAllocations = metric{name: "for a request", decimals: 3}
	echoAllocations    = metric{name: "for an echo", decimals: 3}
)

// The count is the whole process's, so its timers and the asking add a little to a true zero.
var allocationsRow = row{
	name: "allocations", title: "heap allocations, with metrics and stall reports on",
	protocol: httpProtocol, otherProtocols: []string{echoProtocol, adminProtocol}, only: []string{rota}, rounds: 1, stretch: 4,
	measure: func(ctx context.Context, t turn) (sample, error) {
		request, requestErr := allocationsPerReply(ctx, t, t.port, plaintext)
		echo, echoErr := allocationsPerReply(ctx, t, t.server.Port(echoProtocol), load.Echo)
		return sample{requestAllocations: request, echoAllocations: echo}, errors.Join(requestErr, echoErr)
	},
	metrics: []metric{requestAllocations, echoAllocations},
	targets: []target{{requestAllocations, "", under, 0.01}, {echoAllocations, "", under, 0.01}},
}

func allocationsPerReply(ctx context.Context, t turn, port int, path string) (float64, error) {
	allocations := counter[int64]{read: func() (int64, error) { return allocationsSoFar(ctx, t) }}
	result, err := t.generate(ctx, load.Bench, load.Job{Port: port, Connections: busyConnections, Depth: 1, Path: path}, allocations.mark)
	return float64(allocations.growth) / float64(result.Replies), errors.Join(err, allocations.err)
}

var mallocsLine = regexp.MustCompile(`(?m)^# Mallocs = (\d+)$`)

func allocationsSoFar(ctx context.Context, t turn) (int64, error) {
	url := fmt.Sprintf("http://127.0.0.1:%d/debug/pprof/allocs?debug=1", t.server.Port(adminProtocol))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	match := mallocsLine.FindSubmatch(text)
	if err != nil || match == nil {
		return 0, errors.Join(err, fmt.Errorf("%s gave no count of allocations: %.100q", url, text))
	}
	return strconv.ParseInt(string(match[1]), 10, 64)
}
