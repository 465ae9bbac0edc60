package observe

// A primary asks its workers for reports, and each sends its own as a letter. So one that is frozen
// delays the others' by a second at most. A worker also reports as it ends, and its counts then
// stay in the totals, so that no counter falls at a reload.

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/bus"
	"github.com/rota/rota/internal/vitals"
	"github.com/rota/rota/server"
)

const (
	askChannel    = "observe/ask"
	reportChannel = "observe/report"
	answerTime    = time.Second
	// mourning is for how long the reports of a process that has ended may still be on their way.
	mourning = time.Minute
)

type report struct {
	Process vitals.Process `json:"process"`
	Last    bool           `json:"last,omitempty"`
}

// reading is the whole service at one moment. It is shared, and so never changed.
type reading struct {
	snapshot vitals.Snapshot
	ended    table
}

// reports is what the process in charge knows of all processes.
type reports struct {
	srv    *server.Server
	flight singleflight.Group
	labels labels

	mu      sync.Mutex
	latest  map[int]vitals.Process // by PID
	endedAt map[int]time.Time
	ended   table         // their counters
	slots   []vitals.Slot // as last read

	sending sync.Mutex // in a worker process, so that a later report never has lower counts
}

func newReports(srv *server.Server) *reports {
	return &reports{srv: srv, labels: labels{taken: map[scope]map[string]bool{}}, latest: map[int]vitals.Process{}, endedAt: map[int]time.Time{}, ended: table{}}
}

func (r *reports) read() reading {
	result, _, _ := r.flight.Do("", func() (any, error) { return r.readNow(), nil })
	return result.(reading)
}

func (r *reports) readNow() reading {
	own := readProcess(r.srv)
	now := reading{snapshot: vitals.Snapshot{Version: vitals.Version, Mode: string(cluster.WorkerMode), Bounds: vitals.Bounds[:], Processes: []vitals.Process{own}}}
	if r.srv.Role() == cluster.Standalone {
		now.snapshot.Slots = slices.Repeat([]vitals.Slot{{Up: !own.Draining}}, len(own.Workers))
		return now
	}
	known := r.ask()
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	status, err := r.srv.Status(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		status = r.presumedStatus()
	}
	for _, pid := range known {
		if !slices.ContainsFunc(status.Workers, func(w cluster.WorkerStatus) bool { return w.PID == pid }) {
			r.bury(pid)
		}
	}
	r.updateSlots(status)
	now.snapshot.Mode, now.snapshot.Slots, now.ended = string(cluster.ProcessMode), r.slots, maps.Clone(r.ended)
	now.snapshot.Processes = append(now.snapshot.Processes, slices.SortedFunc(maps.Values(r.latest), func(a, b vitals.Process) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name), cmp.Compare(b.Uptime, a.Uptime))
	})...)
	return now
}

// ask returns the PIDs that had reported before. A newer one may be missing from a status without having ended.
func (r *reports) ask() (known []int) {
	r.mu.Lock()
	for pid, p := range r.latest {
		p.Silent = true
		r.latest[pid], known = p, append(known, pid)
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	_, _ = send(ctx, bus.Letter{Channel: askChannel, To: bus.Everyone}) // whoever has not answered stays silent
	return known
}

// presumedStatus stands in while the primary's own loop is blocked, and its workers serve on.
func (r *reports) presumedStatus() (status cluster.Status) {
	for id, slot := range r.slots {
		status.Workers = append(status.Workers, cluster.WorkerStatus{ID: id, Restarts: slot.Restarts})
	}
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

func (r *reports) updateSlots(status cluster.Status) {
	slots := make([]vitals.Slot, r.srv.WorkerCount())
	for _, w := range status.Workers {
		if p, reported := r.latest[w.PID]; w.ID < len(slots) {
			slot := &slots[w.ID]
			slot.Up, slot.Restarts = slot.Up || w.State == cluster.WorkerServing && reported && !p.Silent, max(slot.Restarts, w.Restarts)
		}
	}
	for id, slot := range slots {
		// An ID that was scaled away and back counts from 0 again.
		if id < len(r.slots) && r.slots[id].Restarts <= slot.Restarts {
			slot.Restarts -= r.slots[id].Restarts
		}
		r.ended.add(restarts, float64(slot.Restarts), strconv.Itoa(id))
	}
	r.slots = slots
}

func (r *reports) bury(pid int) {
	if p, known := r.latest[pid]; known {
		last := table{}
		last.addProcess(p, &r.labels)
		r.ended.addCounters(last)
	}
	delete(r.latest, pid)
	maps.DeleteFunc(r.endedAt, func(_ int, at time.Time) bool { return time.Since(at) > mourning })
	r.endedAt[pid] = time.Now()
}

// receive is a [bus.Carrier] in the primary.
func (r *reports) receive(letter bus.Letter, done func(bus.Answer)) {
	var got report
	if err := json.Unmarshal(letter.Body, &got); err != nil {
		done(bus.Answer{Problem: err.Error()})
		return
	}
	defer done(bus.Answer{})
	r.mu.Lock()
	defer r.mu.Unlock()
	pid := got.Process.PID
	if time.Since(r.endedAt[pid]) < mourning || got.Process.Uptime < r.latest[pid].Uptime && !got.Last {
		return
	}
	if r.latest[pid] = got.Process; got.Last {
		r.bury(pid)
	}
}

// send is called in a worker process.
func (r *reports) send(last bool) {
	r.sending.Lock()
	defer r.sending.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	if own := readProcess(r.srv); len(own.Workers) > 0 { // or it is still starting
		body, _ := json.Marshal(report{own, last})                                        // these types always encode
		_, _ = send(ctx, bus.Letter{Channel: reportChannel, To: bus.Primary, Body: body}) // without a primary there is nobody to tell
	}
}
