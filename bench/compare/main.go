//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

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
	prepared, err := prepareFixtures(ctx, opts.rows, dir)
	if err != nil {
		return err
	}
	// Pinning comes after building, which can use every core.
	if err := proc.PinSelf(host.clientCore); err != nil {
		return err
	}

	fmt.Printf("%s\n\n%s\n", host, opts)
	suite := suite{options: opts, core: host.serverCore, clientCore: host.clientCore, fixtures: prepared, progress: os.Stderr}
	outcomes, err := suite.run(ctx, servers, os.Stdout)
	if opts.plot != "" {
		err = errors.Join(err, os.WriteFile(opts.plot, []byte(plot(outcomes, host)), 0o644))
	}
	return err
}

// run reports each row as it ends, and sums up those that did even if it is interrupted.
func (s suite) run(ctx context.Context, servers []server, out io.Writer) (outcomes []outcome, err error) {
	for _, r := range s.options.rows {
		start := time.Now()
		results, failure := s.measure(ctx, r, servers)
		if ctx.Err() != nil {
			break
		}
		_, _ = fmt.Fprintf(s.progress, "%s: took %s\n", r, time.Since(start).Round(time.Second))
		_, _ = fmt.Fprint(out, "\n", report(r, results), absences(r, servers))
		if failure != nil {
			_, _ = fmt.Fprintln(s.progress, "FAILED:", failure)
			err = errors.New("not every turn succeeded: see the summary")
		}
		outcomes = append(outcomes, outcome{r, results, r.skipped(servers), failure})
	}
	_, _ = fmt.Fprint(out, "\n", summary(outcomes))
	return outcomes, err
}
