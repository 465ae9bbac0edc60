//go:build linux

package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/bench/compare/internal/peer"
)

// Generator does a job's warm-up and then its measurement. Its last two calls of mark begin and end the measurement.
type Generator func(ctx context.Context, job Job, mark func()) (Result, error)

// Bench is the Generator that package bench makes. That checks only a reply's status and framing,
// so one reply is checked in full before the run and one after, and all the others by their size.
func Bench(ctx context.Context, job Job, mark func()) (Result, error) {
	reply, err := probe(ctx, job)
	if err != nil {
		return Result{}, err
	}
	runCtx, stop := context.WithCancel(ctx)
	defer stop()
	var work errgroup.Group
	cfg := job.config()
	cfg.OnProgress = func(p bench.Progress) {
		if p.Done < 1 {
			return
		}
		mark()
		if p.WarmingUp && job.While != nil {
			work.Go(func() error {
				defer stop()
				return job.While()
			})
		}
	}
	run, err := bench.Run(runCtx, cfg)
	if err := errors.Join(err, work.Wait(), ctx.Err()); err != nil {
		return Result{}, err
	}
	if run.Counts.Total() == 0 && !run.Interrupted && job.Duration < replyTimeout { // Too short for a slow server's first reply.
		job.Duration *= 4
		return Bench(ctx, job, mark)
	}
	if err := cmp.Or(checkCounts(run), job.checkSizes(run, len(reply))); err != nil {
		return Result{}, err
	}
	// The server's CPU time in the measurement also went into the replies to the warm-up's last requests.
	result := resultOf(run)
	result.Replies = run.BytesReceived / int64(len(reply))
	_, err = probe(ctx, job)
	return result, err
}

// BenchDownload fetches size bytes from /bytes. It checks a short download in full, and this one by its size.
func BenchDownload(ctx context.Context, port int, size int64) (Result, error) {
	short, err := probe(ctx, Job{Port: port, Path: Download})
	if err != nil {
		return Result{}, err
	}
	cfg := Job{Port: port, Path: fmt.Sprint("/bytes?n=", size), Connections: 1}.config()
	cfg.Requests, cfg.Timeout = 1, time.Minute
	run, err := bench.Run(ctx, cfg)
	if err := cmp.Or(err, ctx.Err(), checkCounts(run)); err != nil {
		return Result{}, err
	}
	// The heads differ only in the digits of their Content-Length.
	head := len(short) - len(peer.Filler) - len(fmt.Sprint(len(peer.Filler))) + len(fmt.Sprint(size))
	if body := run.BytesReceived - int64(head); body != size {
		return Result{}, fmt.Errorf("%w: a download of %d bytes had %d", ErrWrongReply, size, body)
	}
	return resultOf(run), nil
}

func (job Job) config() bench.Config {
	const never = 24 * time.Hour
	cfg := bench.Config{
		URL: job.url(), TLS: job.TLS, Header: http.Header{},
		Connections: job.Connections, Loops: job.Loops, Pipeline: job.Depth, NewConnections: job.NewConnections,
		Warmup: job.Warmup, Duration: job.Duration, Interval: never, Timeout: job.timeout(),
	}
	if job.Interval > 0 {
		cfg.Rate = float64(time.Second) / float64(job.Interval)
		cfg.Duration, cfg.Requests = 0, int64(max(job.Duration/job.Interval, 1))
	}
	if job.While != nil {
		cfg.Duration, cfg.Requests = never, 0
	}
	switch job.Path {
	case Echo, WebSocket, Datagram:
		cfg.Body = []byte(echoMessage)
		return cfg
	case Upload:
		cfg.Body = peer.Filler
	}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		cfg.Header.Set(name, value)
	}
	return cfg
}

func (job Job) url() string {
	scheme, path := "http", job.Path
	switch {
	case path == Echo:
		scheme, path = "tcp", ""
	case path == Datagram:
		scheme, path = "udp", ""
	case path == WebSocket:
		scheme = "ws"
	case job.TLS != nil:
		scheme = "https"
	}
	return fmt.Sprintf("%s://%s%s", scheme, address(job.Port), path)
}

func (job Job) checkSizes(run bench.Result, replySize int) error {
	// What was in flight when the measurement began, or had partly arrived when it ended, is in the bytes only.
	surplus, slack := run.BytesReceived-run.Counts.Successes*int64(replySize), int64(job.Connections*(job.Depth+1)*replySize)
	if max(surplus, -surplus) >= slack {
		return fmt.Errorf("%w: %d replies of %d bytes came to %d", ErrWrongReply, run.Counts.Successes, replySize, run.BytesReceived)
	}
	return nil
}

func checkCounts(run bench.Result) error {
	switch counts := run.Counts; {
	case counts.Refusals+counts.OtherStatuses+run.Errors[bench.CauseBadReply] > 0:
		return fmt.Errorf("%w: statuses %v, errors %v", ErrWrongReply, run.Statuses, run.Errors)
	case counts.Failures() > 0 || run.Reconnects > 0 && !run.Settings.NewConnections:
		return fmt.Errorf("%w: %d timeouts, %d new connections, errors %v", ErrLost, counts.Timeouts, run.Reconnects, run.Errors)
	case counts.Successes == 0 && !run.Interrupted:
		return fmt.Errorf("%w: no reply came in %s", ErrLost, seconds(run.DurationSeconds))
	}
	return nil
}

func resultOf(run bench.Result) Result {
	return Result{
		Replies: run.Counts.Successes, Elapsed: seconds(run.DurationSeconds), ClientCPU: seconds(run.Generator.CPUSeconds),
		P50: run.Latency.P50.Duration(), P99: run.Latency.P99.Duration(),
		Starved: slices.ContainsFunc(run.Warnings, func(w bench.Warning) bool { return w.Kind == bench.WarnUnanswered }),
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
