//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/rota/rota/cluster"
)

// operator runs the rota command against one demo, through its control socket.
type operator struct{ binary, socket string }

// run returns the status that the command prints.
func (o operator) run(ctx context.Context, command string) (status cluster.Status, err error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, o.binary, command, "--json", "--control", o.socket)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, &status)
	}
	if err != nil {
		return status, fmt.Errorf("rota %s: %w: %s", command, err, bytes.TrimSpace(complaints.Bytes()))
	}
	return status, nil
}

// confirm keeps a row from comparing a mode with itself.
func (o operator) confirm(ctx context.Context, mode string, workers int) error {
	status, err := o.run(ctx, "status")
	if err == nil && (string(status.Mode) != mode || len(status.Workers) != workers) {
		return fmt.Errorf("asked for %d workers in %s mode, and got %+v", workers, mode, status)
	}
	return err
}

// awaitGeneration waits until every worker is of that generation and serving: the old ones have gone.
func (o operator) awaitGeneration(ctx context.Context, generation int) (status cluster.Status, err error) {
	err = await(ctx, fmt.Sprint("only generation ", generation, " serves"), time.Minute, func() (bool, error) {
		status, err = o.run(ctx, "status")
		return !slices.ContainsFunc(status.Workers, func(w cluster.WorkerStatus) bool {
			return w.Generation != generation || w.State != cluster.WorkerServing
		}), err
	})
	return status, err
}

func hasWorker(status cluster.Status, pid int) bool {
	return slices.ContainsFunc(status.Workers, func(w cluster.WorkerStatus) bool { return w.PID == pid })
}
