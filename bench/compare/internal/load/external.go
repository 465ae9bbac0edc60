//go:build linux

package load

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/rota/rota/bench"
)

// externalGrace is the time an external client gets to connect and to finish.
const externalGrace = 15 * time.Second

// External runs a program as "PROGRAM PORT CONNS SECONDS DEPTH PATH". It must print
// "REPLIES RATE", and exit with a failure status on any wrong reply or lost connection.
func External(program string) Generator {
	return command(program, func(job Job) []string {
		return []string{
			strconv.Itoa(job.Port), strconv.Itoa(job.Connections), strconv.FormatFloat(job.Duration.Seconds(), 'f', -1, 64),
			strconv.Itoa(job.Depth), job.Path,
		}
	}, func(output []byte) (Result, error) {
		var replies int64
		var rate float64
		if _, err := fmt.Sscan(string(output), &replies, &rate); err != nil || replies <= 0 || rate <= 0 {
			return Result{}, fmt.Errorf("it printed %.300q, not a positive REPLIES and RATE", output)
		}
		return Result{Replies: replies, Elapsed: seconds(float64(replies) / rate)}, nil
	})
}

var (
	wrkTotals   = regexp.MustCompile(`(?s)\b([1-9]\d*) requests in .*Requests/sec: +([\d.]+)`)
	wrkP99      = regexp.MustCompile(`(?m)^ +99% +(\S+)`)
	wrkFailures = regexp.MustCompile(`Socket errors|Non-2xx`)
)

// Wrk runs wrk on one thread, for whole seconds, for a job of plain GETs.
func Wrk(program string) Generator {
	return command(program, func(job Job) []string {
		return append([]string{"--latency"}, job.wrkFlags()...)
	}, func(output []byte) (Result, error) {
		totals, tail := wrkTotals.FindSubmatch(output), wrkP99.FindSubmatch(output)
		if totals == nil || tail == nil || wrkFailures.Match(output) {
			return Result{}, fmt.Errorf("%w: %.900q", ErrWrongReply, output)
		}
		replies, _ := strconv.ParseInt(string(totals[1]), 10, 64) // The pattern has made sure of both.
		rate, _ := strconv.ParseFloat(string(totals[2]), 64)
		p99, err := time.ParseDuration(string(tail[1]))
		return Result{Replies: replies, Elapsed: seconds(float64(replies) / rate), P99: p99}, err
	})
}

// RotaBench runs "rota bench" with the flags that Wrk gives wrk.
func RotaBench(program string) Generator {
	return command(program, func(job Job) []string {
		return append([]string{"bench", "--json"}, job.wrkFlags()...)
	}, func(output []byte) (Result, error) {
		run, err := bench.ReadResult(bytes.NewReader(output))
		if err == nil {
			err = checkCounts(run)
		}
		return resultOf(run), err
	})
}

func (job Job) wrkFlags() []string {
	duration := fmt.Sprint(max(int(job.Duration.Round(time.Second).Seconds()), 1), "s")
	flags := []string{"-t", "1", "-c", strconv.Itoa(job.Connections), "-d", duration}
	for _, line := range headers {
		flags = append(flags, "-H", line)
	}
	return append(flags, job.url())
}

// command makes a Generator of a program, whose CPU time includes its start and its connecting. Bench does the
// warm-up, and sees a right reply, as the program's own checks are unknown. Cancelling the context kills it.
func command(program string, args func(Job) []string, parse func([]byte) (Result, error)) Generator {
	return func(ctx context.Context, job Job, mark func()) (Result, error) {
		if err := warmUp(ctx, job); err != nil {
			return Result{}, err
		}
		ctx, cancel := context.WithTimeout(ctx, job.Duration+externalGrace)
		defer cancel()
		cmd := exec.CommandContext(ctx, program, args(job)...)
		var complaints bytes.Buffer
		cmd.Stderr, cmd.WaitDelay = &complaints, time.Second
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		mark()
		output, err := cmd.Output()
		mark()
		if err != nil {
			return Result{}, fmt.Errorf("%s: %w: %.300s", program, err, bytes.TrimSpace(complaints.Bytes()))
		}
		result, err := parse(output)
		if err != nil {
			return Result{}, fmt.Errorf("%s: %w", program, err)
		}
		result.ClientCPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		return result, nil
	}
}

func warmUp(ctx context.Context, job Job) error {
	if _, err := probe(ctx, job); err != nil || job.Warmup == 0 {
		return err
	}
	job.Duration, job.Warmup = job.Warmup, 0
	_, err := bench.Run(ctx, job.config())
	return err
}
