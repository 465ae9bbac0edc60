//go:build linux

package load

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// externalGrace is the time an external client gets to connect and to finish.
const externalGrace = 15 * time.Second

// External is the path of a client that is run as
// "PROGRAM PORT CONNS SECONDS DEPTH PATH", prints "REPLIES RATE", and exits
// with a failure status on any wrong reply or lost connection.
type External string

// Run does the job with the program. Cancelling ctx kills it.
func (program External) Run(ctx context.Context, job Job) (Result, error) {
	// The program's own checks are unknown, so see one right reply first.
	if _, err := probe(ctx, job); err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, job.Duration+externalGrace)
	defer cancel()
	cmd := exec.CommandContext(ctx, string(program),
		strconv.Itoa(job.Port),
		strconv.Itoa(job.Connections),
		strconv.FormatFloat(job.Duration.Seconds(), 'f', -1, 64),
		strconv.Itoa(job.Depth),
		job.Path)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.Output()
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w: %.300s", program, err, bytes.TrimSpace(complaints.Bytes()))
	}

	var replies int64
	var rate float64
	if _, err := fmt.Sscan(string(output), &replies, &rate); err != nil || replies <= 0 || rate <= 0 {
		return Result{}, fmt.Errorf("%s printed %.300q, not a positive REPLIES and RATE", program, output)
	}
	return Result{
		Replies:   replies,
		Elapsed:   time.Duration(float64(replies) / rate * float64(time.Second)),
		ClientCPU: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(),
	}, nil
}
