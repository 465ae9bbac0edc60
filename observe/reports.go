package observe

// A primary asks its workers for reports, and each sends its own as a message. So one that is frozen
// delays the others' by a second at most. The counts in the last report of a worker that has ended
// stay in the totals, so that no counter falls at a reload or a crash.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/server"
)

const (
	askChannel    = "observe/ask"
	reportChannel = "observe/report"
	answerTime    = time.Second
	// lateReportWindow is for how long the reports of a process that has ended may still be on their way.
	lateReportWindow = time.Minute
)

type report struct {
	Process metrics.Process `json:"process"`
	Last    bool            `json:"last,omitempty"`
}

// reading is the whole service at one moment. It is shared, and so never changed.
type reading struct {
	snapshot metrics.Snapshot
	ended    table
}

// reports is what the primary, or the only process, knows of all processes.
type reports struct {
	srv    *server.Server
	flight singleflight.Group
	labels labels

	syncing sync.Mutex // so that statuses take effect in the order that they were read

	mu        sync.Mutex
	latest    map[int]metrics.Process // by PID
	endedAt   map[int]time.Time
	ended     table                // their counters, for metrics
	past      metrics.Totals       // and for snapshots
	restarts  map[int]restartCount // by worker ID
	moves     metrics.Moves        // as in the last status
	mostMoved int64
}

// restartCount outlasts the cluster's own, which begins again when an ID is scaled away and back.
type restartCount struct{ total, inStatus int }

func newReports(srv *server.Server) *reports {
	return &reports{
		srv: srv, labels: labels{taken: map[scope]map[string]bool{}},
		latest: map[int]metrics.Process{}, endedAt: map[int]time.Time{}, ended: table{}, restarts: map[int]restartCount{},
	}
}

func (r *reports) read() reading {
	result, _, _ := r.flight.Do("", func() (any, error) { return r.readNow(), nil })
	return result.(reading)
}

func (r *reports) readNow() (now reading) {
	inner := clusterOf(r.srv)
	starting := !inner.Started()
	if r.srv.Role() == cluster.Standalone {
		own := readProcess(r.srv)
		now.snapshot = metrics.Snapshot{
			Mode: string(cluster.WorkerMode), Processes: []metrics.Process{own},
			Slots: slices.Repeat([]metrics.Slot{{Up: !own.Draining}}, len(own.Workers)), Totals: new(metrics.Totals),
		}
	} else {
		now = r.readProcesses()
	}
	s := &now.snapshot
	s.Version, s.Bounds = metrics.Version, metrics.Bounds[:]
	s.Starting, s.Stopping = starting, errors.Is(inner.Ready(), cluster.ErrDraining)
	for _, p := range s.Processes {
		r.addCounts(s.Totals, p)
	}
	return now
}

// readProcesses gives totals of only those that have ended.
func (r *reports) readProcesses() reading {
	size := r.srv.WorkerCount()
	allAnswered := r.ask()
	status := r.syncStatus()
	if allAnswered && r.missesAny(status) { // one began to serve after the question
		r.ask()
		status = r.syncStatus()
	}
	size = min(size, r.srv.WorkerCount()) // the status may be from before or after a scaling
	own := readProcess(r.srv)

	r.mu.Lock()
	defer r.mu.Unlock()
	workers := slices.SortedFunc(maps.Values(r.latest), func(a, b metrics.Process) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name), cmp.Compare(b.Uptime, a.Uptime))
	})
	return reading{ended: maps.Clone(r.ended), snapshot: metrics.Snapshot{
		Mode: string(cluster.ProcessMode), Processes: append([]metrics.Process{own}, workers...),
		Slots: r.slots(status, size), Totals: new(r.past.Clone()), Moves: r.moves,
	}}
}

// ask reports whether all answered in time. Those that did not are marked Silent.
func (r *reports) ask() bool {
	r.mu.Lock()
	for pid, p := range r.latest {
		p.Silent = true
		r.latest[pid] = p
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	_, err := send(ctx, bus.Message{Channel: askChannel, To: bus.Everyone})
	return err == nil
}

// syncStatus retires the processes that have ended, counts restarts, and returns the status that it went by.
func (r *reports) syncStatus() cluster.Status {
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	r.syncing.Lock()
	defer r.syncing.Unlock()
	r.mu.Lock()
	known := slices.Collect(maps.Keys(r.latest)) // a newer one may be missing from the status without having ended
	r.mu.Unlock()
	status, err := r.srv.Status(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		return r.presumedStatus()
	}
	for _, pid := range known {
		if !slices.ContainsFunc(status.Workers, func(w cluster.WorkerStatus) bool { return w.PID == pid }) {
			r.retire(pid)
		}
	}
	r.countRestarts(status)
	r.countMoves(status.Moves)
	return status
}

// missesAny reports whether a worker serves that has never reported.
func (r *reports) missesAny(status cluster.Status) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(status.Workers, func(w cluster.WorkerStatus) bool {
		_, reported := r.latest[w.PID]
		return w.State == cluster.WorkerServing && !reported
	})
}

// presumedStatus stands in while the primary's own loop is blocked, and its workers serve on.
func (r *reports) presumedStatus() (status cluster.Status) {
	for pid, p := range r.latest {
		for _, w := range p.Workers {
			state := cluster.WorkerServing
			if p.Draining {
				state = cluster.WorkerDraining
			}
			status.Workers = append(status.Workers, cluster.WorkerStatus{ID: w.ID, PID: pid, State: state})
		}
	}
	return status
}

func (r *reports) slots(status cluster.Status, size int) []metrics.Slot {
	slots := make([]metrics.Slot, size)
	for id := range slots {
		slots[id].Restarts = r.restarts[id].total
	}
	for _, w := range status.Workers {
		p, reported := r.latest[w.PID]
		_, ended := r.endedAt[w.PID] // since the status was taken, as when a reload has just replaced it
		if w.ID < size && w.State == cluster.WorkerServing && (ended || reported && !p.Silent) {
			slots[w.ID].Up = true
		}
	}
	return slots
}

func (r *reports) countRestarts(status cluster.Status) {
	for _, w := range status.Workers {
		count, added := r.restarts[w.ID], w.Restarts
		if w.Restarts >= count.inStatus {
			added -= count.inStatus
		}
		r.restarts[w.ID] = restartCount{total: count.total + added, inStatus: w.Restarts}
		r.ended.add(restarts, float64(added), strconv.Itoa(w.ID))
	}
}

// countMoves keeps the counter of moved connections from falling, as the cluster's own does when a restore fails.
func (r *reports) countMoves(now *cluster.Moves) {
	if now == nil {
		return
	}
	moved, closed := int64(now.Moved), int64(now.Closed)
	r.ended.add(retired, float64(max(moved-r.mostMoved, 0)), "moved")
	r.ended.add(retired, float64(max(closed-r.moves.Closed, 0)), "closed")
	r.moves, r.mostMoved = metrics.Moves{Moved: moved, Closed: closed}, max(moved, r.mostMoved)
}

func (r *reports) addCounts(totals *metrics.Totals, p metrics.Process) {
	for _, w := range p.Workers {
		totals.FailedMoves += w.FailedMoves
		for pattern, route := range w.Routes {
			totals.AddRoute(r.labels.route(pattern, route))
		}
		for _, n := range w.Stalls {
			totals.CountStalls(w.ID, n)
		}
	}
}

// retire moves the counts of a process that has ended into the totals.
func (r *reports) retire(pid int) {
	if p, known := r.latest[pid]; known {
		last := table{}
		last.addProcess(p, &r.labels)
		r.ended.addCounters(last)
		r.addCounts(&r.past, p)
		r.past.KeepStalls(p)
	}
	delete(r.latest, pid)
	maps.DeleteFunc(r.endedAt, func(_ int, at time.Time) bool { return time.Since(at) > lateReportWindow })
	r.endedAt[pid] = time.Now()
}

// receive is a [bus.Handler] in the primary.
func (r *reports) receive(message bus.Message, done func(bus.Reply)) {
	var got report
	if err := json.Unmarshal(message.Body, &got); err != nil {
		done(bus.Reply{Problem: err.Error()})
		return
	}
	defer done(bus.Reply{})
	r.mu.Lock()
	defer r.mu.Unlock()
	pid := got.Process.PID
	if time.Since(r.endedAt[pid]) < lateReportWindow {
		return
	}
	before, known := r.latest[pid]
	if got.Process.Uptime >= before.Uptime { // reports can overtake each other
		r.latest[pid] = got.Process
	}
	if got.Last {
		r.retire(pid)
	} else if !known {
		// It may replace one that died. Those would pile up in a service that nobody reads.
		go r.syncStatus()
	}
}
