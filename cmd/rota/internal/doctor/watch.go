package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	sampleInterval = 250 * time.Millisecond
	// maxSamples bounds the doctor's memory: a long watch samples less often.
	maxSamples = 480
	// finalFetchTimeout is for what is still fetched after an interrupt.
	finalFetchTimeout = 1500 * time.Millisecond
)

// Config says what to examine.
type Config struct {
	// Address is that of the admin endpoint, as a person typed it.
	Address  string
	Duration time.Duration
	// ProfileDir is where profiles are saved. If it is empty, none are taken.
	ProfileDir string
}

// watch is what was seen of a service.
type watch struct {
	snapshots   []metrics.Snapshot
	elapsed     time.Duration
	interrupted bool
	missed      int
	lost        error // why the last request failed, if it did
}

// Examine watches a service and diagnoses it. It fails only if it gets no snapshot
// at all. If ctx ends early, the report covers the time until then.
func Examine(ctx context.Context, cfg Config) (Report, error) {
	at, err := parseAddress(cfg.Address)
	if err != nil {
		return Report{}, fmt.Errorf("bad address %q: %w", cfg.Address, err)
	}
	service := newEndpoint(at)
	defer service.client.CloseIdleConnections()
	first, err := service.snapshot(ctx, answerTimeout)
	if err != nil {
		return Report{}, printableError{fmt.Errorf("cannot examine %v: %w", at, err)}
	}

	profiles := profiler{service: service, dir: cfg.ProfileDir}
	profiles.startCPU(ctx, first, cfg.Duration)
	seen := service.watch(ctx, first, cfg.Duration)
	report := diagnose(seen)
	report.Profiles = profiles.finish(ctx, seen.snapshots[len(seen.snapshots)-1])
	return report, nil
}

func (e *endpoint) watch(ctx context.Context, first metrics.Snapshot, duration time.Duration) watch {
	w, began := watch{snapshots: []metrics.Snapshot{first}}, time.Now()
	interval := max(sampleInterval, duration/maxSamples)
	for time.Since(began) < duration && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(min(interval, duration-time.Since(began))):
			if snapshot, err := e.snapshot(ctx, answerTimeout); ctx.Err() == nil {
				w.record(snapshot, err)
			}
		}
	}
	w.interrupted = ctx.Err() != nil
	if w.interrupted {
		w.record(e.snapshot(context.WithoutCancel(ctx), finalFetchTimeout))
	}
	w.elapsed = time.Since(began)
	return w
}

func (w *watch) record(snapshot metrics.Snapshot, err error) {
	w.lost = err
	if err != nil {
		w.missed++
		return
	}
	w.snapshots = append(w.snapshots, snapshot)
	if n := len(w.snapshots); n >= 3 {
		thin(w.snapshots[n-3], &w.snapshots[n-2], snapshot)
	}
}

// thin saves most of a snapshot's memory. Totals and distributions are needed only from a process's first answer and its last.
func thin(before metrics.Snapshot, middle *metrics.Snapshot, after metrics.Snapshot) {
	middle.Totals = nil
	for _, p := range middle.Processes {
		answeredBefore := slices.ContainsFunc(before.Processes, func(q metrics.Process) bool { return q.PID == p.PID && !q.Silent && q.Uptime < p.Uptime })
		answeredAfter := slices.ContainsFunc(after.Processes, func(q metrics.Process) bool { return q.PID == p.PID && !q.Silent && q.Uptime > p.Uptime })
		if !answeredBefore || !answeredAfter {
			continue
		}
		for i, worker := range p.Workers {
			p.Workers[i].Loop.Holds = metrics.Distribution{}
			for name, r := range worker.Routes {
				r.Distribution = metrics.Distribution{}
				worker.Routes[name] = r
			}
		}
	}
}
