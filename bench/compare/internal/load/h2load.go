//go:build linux

package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// H2LoadProgram is what [H2Load] needs in PATH.
const H2LoadProgram = "h2load"

// handshakeTime is the shortest warm-up over TLS. h2load never ends if a handshake outlasts its run.
const handshakeTime = time.Second

var (
	h2loadEdge   = regexp.MustCompile(`^Main benchmark duration is (started|over)`)
	h2loadTotals = regexp.MustCompile(`(?s)(\d+) succeeded, 0 failed, 0 errored, 0 timeout.* 0 3xx, 0 4xx, 0 5xx`)
)

// H2Load is the Generator that h2load makes on one thread, with job.Depth streams on a connection. It speaks HTTP/1.1
// unless job.HTTP2 is set. It checks each reply's status, and one reply is checked in full before the run and one after.
func H2Load(ctx context.Context, job Job, mark func()) (Result, error) {
	if _, err := probe(ctx, job); err != nil {
		return Result{}, err
	}
	if job.TLS != nil {
		job.Warmup = max(job.Warmup, handshakeTime)
	}
	args := job.h2loadFlags()
	if job.Path == peer.CallPath {
		body, err := os.CreateTemp("", "rota-compare-")
		if err != nil {
			return Result{}, err
		}
		defer os.Remove(body.Name())
		_, err = body.WriteString(callMessage)
		if err := errors.Join(err, body.Close()); err != nil {
			return Result{}, err
		}
		args = append(args, "--data", body.Name())
	}
	result, err := runH2Load(ctx, job, args, mark)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", H2LoadProgram, err)
	}
	if result.Replies == 0 && job.Duration < replyTimeout { // Too short for a slow server's first reply.
		job.Duration *= 4
		return H2Load(ctx, job, mark)
	}
	if result.Replies == 0 {
		return Result{}, fmt.Errorf("%w: no reply came in %s", ErrLost, job.Duration)
	}
	_, err = probe(ctx, job)
	return result, err
}

func (job Job) h2loadFlags() []string {
	flags := []string{
		job.url(), "-c", strconv.Itoa(job.Connections), "-m", strconv.Itoa(job.Depth), "--tls13-ciphers=TLS_AES_128_GCM_SHA256",
		fmt.Sprintf("--warm-up-time=%dms", max(job.Warmup.Milliseconds(), 1)), fmt.Sprintf("--duration=%dms", job.Duration.Milliseconds()),
	}
	if !job.HTTP2 {
		flags = append(flags, "--h1")
	}
	for _, line := range http2Headers(job.Path) {
		flags = append(flags, "-H", line)
	}
	return flags
}

// runH2Load marks the measurement as h2load announces it, which leaves out the handshakes.
func runH2Load(ctx context.Context, job Job, args []string, mark func()) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, job.Warmup+job.Duration+externalGrace)
	defer cancel()
	cmd := exec.CommandContext(ctx, H2LoadProgram, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return Result{}, err
	}
	cmd.Stderr = cmd.Stdout
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return Result{}, err
	}
	var output strings.Builder
	var edges int
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if h2loadEdge.Match(lines.Bytes()) {
			mark()
			edges++
		}
		output.WriteString(lines.Text() + "\n")
	}
	if err := cmd.Wait(); err != nil {
		return Result{}, fmt.Errorf("%w: %.900q", err, output.String())
	}
	totals := h2loadTotals.FindStringSubmatch(output.String())
	if totals == nil || edges != 2 {
		return Result{}, fmt.Errorf("%w: %.1500q", ErrWrongReply, output.String())
	}
	replies, _ := strconv.ParseInt(totals[1], 10, 64) // The pattern has made sure of it.
	busy := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() / time.Since(start).Seconds()
	return Result{Replies: replies, Elapsed: job.Duration, ClientCPU: seconds(busy * job.Duration.Seconds())}, nil
}
