package observe

// A worker process reports when its primary asks and when it ends. It also reports unasked
// after its counts have changed, since one that is killed or hangs cannot report as it ends.

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

const (
	// checkEvery is how often a worker whose loop is active looks for changes.
	checkEvery = 50 * time.Millisecond
	// Under steady load it reports once a second, or less often if that would exceed this many bytes a second.
	reportBandwidth = 64 << 10
	// earlyReports is how many may go sooner in a row, both for stalls and for pauses in the load.
	earlyReports = 10
	// busyStep of work is worth a report, for a service whose work is not HTTP requests.
	busyStep = 5 * time.Millisecond
)

// reporter sends a worker process's reports to its primary.
type reporter struct {
	srv     *server.Server
	reading sync.Mutex // so that a report with a later uptime never has lower counts
}

// progress differs between two moments if a report would have news.
type progress struct {
	requests int64
	busy     time.Duration
	stall    stallProgress
}

type stallProgress struct {
	number            int64
	ongoing, hasStack bool
}

func readProgress(loop *reactor.Loop) progress {
	inner := seam.Open(loop)
	p := progress{requests: inner.Requests().Answered(), busy: meterOf(loop).Busy().Truncate(busyStep)}
	if stalls := inner.RecentStalls(); len(stalls) > 0 {
		last := stalls[len(stalls)-1]
		p.stall = stallProgress{last.Number, last.Ongoing, last.Stack != ""}
	}
	return p
}

func meterOf(loop *reactor.Loop) *metrics.LoopMeter { return tasks.Core(loop.Loop).Meter() }

// start begins the reports that nobody has asked for.
func (r *reporter) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	go r.reportChanges(ctx)
	return cancel
}

// reportChanges waits for each report's answer, so that a frozen primary makes no queue.
func (r *reporter) reportChanges(ctx context.Context) {
	if !await(ctx, clusterOf(r.srv).WorkerProcessRuns()) {
		return
	}
	loop := r.srv.Workers()[0].Loop()
	forStalls, forPauses := rate.NewLimiter(1, earlyReports), rate.NewLimiter(1, earlyReports)
	var sent, seen progress
	var due time.Time
	for first := true; ; first = false {
		now := readProgress(loop)
		switch changed, paused := first || now != sent, now == seen; {
		case !changed && now.stall.ongoing: // the watchdog can record its end after the loop has fallen asleep
		case !changed:
			if !await(ctx, meterOf(loop).Awake()) {
				return
			}
		case time.Now().After(due), now.stall != sent.stall && forStalls.Allow(), paused && forPauses.Allow():
			interval := max(time.Duration(r.send(ctx, false))*time.Second/reportBandwidth, time.Second)
			sent, due = now, time.Now().Add(interval)
			forPauses.SetLimit(rate.Every(interval))
			forStalls.SetLimit(rate.Every(interval))
		}
		seen = now
		if !await(ctx, time.After(checkEvery)) {
			return
		}
	}
}

// await reports false if ctx ends first.
func await[T any](ctx context.Context, event <-chan T) bool {
	select {
	case <-event:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// sendPromptly waits no longer than a primary that has asked does.
func (r *reporter) sendPromptly(last bool) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	r.send(ctx, last)
}

// send returns the report's size.
func (r *reporter) send(ctx context.Context, last bool) int {
	r.reading.Lock()
	own := readProcess(r.srv)
	r.reading.Unlock()
	if len(own.Workers) == 0 { // it is still starting
		return 0
	}
	body, _ := json.Marshal(report{own, last})                                         // these types always encode
	_, _ = send(ctx, bus.Message{Channel: reportChannel, To: bus.Primary, Body: body}) // without a primary there is nobody to tell
	return len(body)
}
