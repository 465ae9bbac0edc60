package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/ipc/controlsock"
)

// statusTimeout is for a primary that is frozen. A reload has the service's own timeouts.
const statusTimeout = 10 * time.Second

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show each worker of a running service", Args: cobra.NoArgs}
	return controlling(cmd, func([]string) (controlsock.Request, error) {
		return controlsock.Request{Command: controlsock.Status}, nil
	})
}

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reload", Short: "Replace a service's workers with the binary that is now on disk", Args: cobra.NoArgs,
		Long: `Replace a service's workers with the binary that is now on disk, and return once the new ones serve
and no more connections are moving to them. It says how many were moved, and how many closed.
If they fail to start, the old ones serve on, and the command fails with the reason.`,
	}
	return controlling(cmd, func([]string) (controlsock.Request, error) {
		return controlsock.Request{Command: controlsock.Reload}, nil
	})
}

func scaleCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "scale N", Short: "Change the number of a service's worker processes"}
	return controlling(cmd, func(args []string) (controlsock.Request, error) {
		var workers count
		// "+2" reads as two more workers, so it must not be taken for two in all.
		if len(args) != 1 || strings.Contains(args[0], "+") || workers.Set(args[0]) != nil {
			return controlsock.Request{}, errors.New("write the number of workers, as in 'rota scale 4'")
		}
		return controlsock.Request{Command: controlsock.Scale, Workers: int(workers)}, nil
	})
}

// controlling makes cmd send a request to a service, and print its status.
func controlling(cmd *cobra.Command, parse func(args []string) (controlsock.Request, error)) *cobra.Command {
	var pid count
	flags := cmd.Flags()
	path := flags.String("control", "", "the `path` of the service's control socket (default $"+controlsock.Variable+", or else the only service of this user)")
	flags.Var(&pid, "pid", "the primary's PID, if several services are running")
	asJSON := flags.Bool("json", false, "print JSON, and not a table")
	var wait bool
	if cmd.Name() != controlsock.Status {
		flags.BoolVar(&wait, "wait", false, "return only once the old workers have exited")
	}
	cmd.MarkFlagsMutuallyExclusive("control", "pid")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := parse(args)
		if err != nil {
			return err
		}
		// A script's variable may be unset, which must not mean whichever service is running.
		if flags.Changed("pid") && pid == 0 || flags.Changed("control") && strings.TrimSpace(*path) == "" {
			return errors.New("no service is named: give --pid a PID or --control a path, or leave both out")
		}
		p := progress{status: func(ctx context.Context) (cluster.Status, error) {
			return ask(ctx, *path, int(pid), controlsock.Request{Command: controlsock.Status})
		}}
		if p.before, err = p.status(cmd.Context()); err != nil {
			return err
		}
		p.now = p.before
		changes := request.Command != controlsock.Status
		if changes {
			if p.now, err = ask(cmd.Context(), *path, int(pid), request); err != nil {
				return err
			}
		}
		counted := changes && p.before.Moves != nil && p.now.Moves != nil // an older primary does not count
		if counted {
			lines := cmd.OutOrStdout()
			if *asJSON {
				lines = io.Discard
			}
			if err := p.follow(cmd.Context(), lines, wait); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "It succeeded, but its progress is unknown:", err)
			}
		}
		if *asJSON {
			out := json.NewEncoder(cmd.OutOrStdout())
			out.SetIndent("", "  ")
			return out.Encode(p.now)
		}
		if err = printStatus(cmd.OutOrStdout(), p.now); err == nil && counted {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), &p)
		}
		return err
	}
	return cmd
}

func ask(ctx context.Context, path string, pid int, request controlsock.Request) (_ cluster.Status, err error) {
	path = strings.TrimSpace(cmp.Or(path, setting.Lookup(controlsock.Variable)))
	if path == "" || pid != 0 {
		if path, err = controlsock.Find(pid); err != nil {
			return cluster.Status{}, err
		}
	}
	if request.Command == controlsock.Status {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, statusTimeout)
		defer cancel()
	}
	return controlsock.Ask[cluster.Status](ctx, path, request)
}

func printStatus(out io.Writer, status cluster.Status) error {
	fmt.Fprintf(out, "PID %d, %s mode\n", status.PID, status.Mode)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKER\tPID\tSTATE\tGENERATION\tCONNECTIONS\tLAG\tMEMORY\tRESTARTS")
	for _, w := range status.Workers {
		pid := "-"
		if w.PID != 0 {
			pid = strconv.Itoa(w.PID)
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%d\t%.1fms\t%.1fMiB\t%d\n",
			w.ID, pid, w.State, w.Generation, w.Connections, w.Lag.Seconds()*1e3, float64(w.Memory)/(1<<20), w.Restarts)
	}
	return table.Flush()
}
