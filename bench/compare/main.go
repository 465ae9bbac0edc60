//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/proc"
)

func main() {
	load.HoldIfAsked()
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		err = runUntilSignal(opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func runUntilSignal(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err := run(ctx, opts)
	if ctx.Err() != nil {
		return errors.New("interrupted") // Whatever failed did so because of that.
	}
	return err
}

func run(ctx context.Context, opts options) error {
	host, err := inspectMachine()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "rota-compare-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	servers, err := buildAll(ctx, opts.servers, dir)
	if err != nil {
		return err
	}
	gear, err := prepareEquipment(ctx, opts.rows, dir)
	if err != nil {
		return err
	}
	// Pinning comes after building, which can use every core.
	if err := proc.PinSelf(host.clientCore); err != nil {
		return err
	}

	fmt.Printf("%s\n\n%s\n", host, opts)
	suite := suite{options: opts, core: host.serverCore, clientCore: host.clientCore, equipment: gear, progress: os.Stderr}
	for _, row := range opts.rows {
		results, err := suite.measure(ctx, row, servers)
		if err != nil {
			return err
		}
		fmt.Print("\n", report(row, results), absences(row, servers))
	}
	return nil
}
