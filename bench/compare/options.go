//go:build linux

package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	maxRounds   = 100
	minDuration = 10 * time.Millisecond
	maxDuration = time.Minute
)

type options struct {
	rows     []row
	servers  []server
	rounds   int // 0 for each row's own.
	duration time.Duration
	plot     string // The path of an SVG to write, if any.
	load     string // An external client; empty for package bench.
}

func parseOptions(args []string, usage io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	flags.SetOutput(usage)
	rowList := flags.String("rows", joinNames(allRows), "`names` of the rows to measure")
	serverList := flags.String("servers", joinNames(allServers), "`names` of the servers to measure")
	rotaPath := flags.String("rota", "", "`path` of a rota binary to use instead of building the checkout")
	flags.IntVar(&o.rounds, "rounds", 0, "turns that each server takes in each row (default: the row's own number)")
	flags.DurationVar(&o.duration, "duration", 500*time.Millisecond, "length of one turn in the throughput rows; others take a multiple of it")
	flags.StringVar(&o.load, "load", "", "external client, run as `PROGRAM` PORT CONNS SECONDS DEPTH PATH; it prints REPLIES RATE")
	flags.StringVar(&o.plot, "plot", "", "`file` to draw the main rows in, as SVG")
	err := flags.Parse(args)
	roundsGiven := false
	flags.Visit(func(f *flag.Flag) { roundsGiven = roundsGiven || f.Name == "rounds" })
	switch {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case roundsGiven && o.rounds < 1 || o.rounds > maxRounds:
		return o, fmt.Errorf("-rounds must be from 1 to %d", maxRounds)
	case o.duration < minDuration || o.duration > maxDuration:
		return o, fmt.Errorf("-duration must be from %s to %s", minDuration, maxDuration)
	}
	if _, err := os.Stat(filepath.Dir(o.plot)); err != nil { // Not after the whole run.
		return o, fmt.Errorf("-plot: %w", err)
	}
	if o.rows, err = pick(allRows, *rowList); err != nil {
		return o, fmt.Errorf("-rows: %w", err)
	}
	if o.servers, err = pick(allServers, *serverList); err != nil {
		return o, fmt.Errorf("-servers: %w", err)
	}
	for i := range o.servers {
		if o.servers[i].pkg == demoServer.pkg {
			o.servers[i].binary = *rotaPath
		}
	}
	return o, nil
}

func (o options) String() string {
	client := "package bench"
	if o.load != "" {
		client = filepath.Base(o.load) + " where it can, or else " + client
	}
	return fmt.Sprintf("Throughput turns: %s. Generator: %s. Figures are medians unless marked (max); ratios are taken within each round, with min..max in brackets.",
		o.duration, client)
}

// pick returns the items that a comma-separated list names, in their own order.
func pick[T fmt.Stringer](items []T, list string) ([]T, error) {
	names := strings.Split(strings.ToLower(strings.ReplaceAll(list, " ", "")), ",")
	for _, name := range names {
		if !slices.ContainsFunc(items, func(item T) bool { return item.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, joinNames(items))
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		return !slices.Contains(names, item.String())
	}), nil
}

func joinNames[T fmt.Stringer](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, ",")
}
