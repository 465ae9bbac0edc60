//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/rota/rota/bench/compare/internal/proc"
)

// allRows lists the benchmarks in the order of the report.
var allRows = []row{
	plaintextRow, pipelinedRow, crowdedRow, jsonRow, stdRow, echoRow, churnRow, getRow, postRow, fileRow, singleRow, idleRow,
	unpinnedRow, newcomerRow, downloadRow(4 * gibibyte), pushRow(10_000),
	allocationsRow, unreadRow,
	cpuRow, slicedRow, poolRow, limitedRow, uploadRow, proxyRow, stalledRow,
	overloadComputesRow, overloadAwaitsRow, overloadStdRow, overloadDependencyRow, overloadGuardedRow, overloadAdaptiveRow,
	forwardRow, fanOutRow, slowReaderRow(gibibyte), failoverRow,
	upstreamRow, tlsRow, stdIdleRow, webSocketIdleRow, compressedIdleRow, webSocketRow, streamsRow,
	broadcastRow(10_000, false), broadcastRow(10_000, true), udpRow, udpBurstRow,
	http2Row, http2TLSRow, http2SingleRow, http2StdRow, http2ConnectRow, http2UploadRow(10 * mebibyte), http2IdleRow,
	reloadRow(20), crashRow, processRow, connectionsRow, multitudeRow(100_000),
	observedRow, restingRow,
	generatorRow, agreementRow,
}

const (
	pairedRounds = 9 // For a difference of a few per cent between two.
	reachRounds  = 7 // For close contests, which noise could decide.
	usualRounds  = 5
	fewRounds    = 3 // For long turns whose figures vary little, or are far from their targets.

	everyCore = -1 // As a row's workers: one for each core, and nothing is pinned.
)

// row is one benchmark. The suite supplies servers, rounds and statistics.
type row struct {
	name  string
	title string

	protocol       string   // Servers that lack it sit the row out.
	otherProtocols []string // Optional: further listeners to wait for.
	only           []string // Optional: exactly the servers that take part.
	guests         []string // Optional: guests that join the others.
	standIns       []server // Optional: programs that run in place of the servers of their names.
	setups         []setup  // Optional: the ways in which the demo runs, each as a server of its own.
	canned         string   // Optional: what gnet, which parses nothing, takes each request for.
	portFlags      []string // Optional, for servers that announce nothing: the flags that each take an address to listen on.
	flags          []string // Optional: for every server.
	needs          string   // Optional: a program, without which the row is skipped.
	workers        int      // Optional: for every server that takes them.
	files          int      // Optional: the limit on each process's descriptors.

	upstream     func(net.Conn) // For the proxy protocol: serves what the proxy connects to.
	forwards     []server       // The servers that the contestants are given to pass requests on to.
	relays       bool           // Whether servers are given an HTTP server to call.
	servesFolder bool           // Whether servers are given a folder to serve under /files/.

	rounds   int // Optional: in place of usualRounds.
	stretch  int // Optional: how many times -duration a turn lasts.
	measure  func(context.Context, turn) (sample, error)
	together func(context.Context, []turn) ([]sample, error) // In place of measure: all servers run at once.

	metrics   []metric // The columns.
	ratios    []metric // Those in which Rota is also divided by each peer.
	targets   []target
	saturates bool // Whether its load is meant to keep the server's core busy.
	plotted   bool
}

func (r row) String() string { return r.name }

// among returns the row for these servers only.
func (r row) among(servers ...string) row {
	r.only = servers
	return r
}

func (r row) joinedBy(guests ...string) row {
	r.guests = guests
	return r
}

func (r row) canning(work string) row {
	r.canned = work
	return r
}

// atOnce returns how many of the servers share a turn.
func (r row) atOnce(servers []server) int {
	if r.together != nil {
		return len(servers)
	}
	return 1
}

func (r row) sample(ctx context.Context, turns []turn) ([]sample, error) {
	if r.together != nil {
		return r.together(ctx, turns)
	}
	measured, err := r.measure(ctx, turns[0])
	return []sample{measured}, err
}

// turn is what a row gets to take one sample: a server that has just started.
type turn struct {
	options    options
	contestant server
	program    string // The contestant's binary, even where a stand-in runs in its place.
	unpinned   bool
	server     *proc.Server
	port       int
	ports      []int          // One for each of the row's portFlags.
	tls        *tls.Config    // For the https protocol.
	origins    []*proc.Server // For a row that relays or forwards: the servers that are called.
	operator   operator       // For a demo that has a setup.
	files      int            // The row's.
	progress   io.Writer
	releases   []func() // They stop what was started for the server to use.
}

// metric is a measured quantity.
type metric struct {
	name     string
	unit     string // Appended to a value as it is.
	decimals int
	worst    bool      // Whether its highest round stands for it: a median would hide a rare failure.
	better   direction // Unset if the figure is no contest between servers.
}

type direction int

const (
	lower  direction = -1
	higher direction = 1
)

func (m metric) format(value float64) string {
	return fmt.Sprintf("%.*f%s", m.decimals, value, m.unit)
}

// sample is what one turn measured.
type sample map[metric]float64

// pause waits for d, or returns ctx's error as soon as it is cancelled.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// patience is far longer than anything that await is given it for should take.
const patience = 10 * time.Second

// await asks until the answer is yes or an error, or the time is up.
func await(ctx context.Context, what string, limit time.Duration, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < limit; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %s in vain until %s", limit, what)
}
