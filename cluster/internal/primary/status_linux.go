package primary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Status describes every worker, in the order of their IDs, and counts the moves so far.
func (p *Primary) Status(ctx context.Context) ([]WorkerStatus, Moves, error) {
	var workers []WorkerStatus
	var moves Moves
	if err := p.call(ctx, context.Background(), func(*scheduler.Task) error {
		workers, moves = p.describeWorkers(), p.portSet.moves
		return nil
	}); err != nil {
		return nil, Moves{}, err
	}
	return workers, moves, nil
}

func (p *Primary) describeWorkers() (workers []WorkerStatus) {
	for _, m := range p.workers {
		w := WorkerStatus{
			ID: m.id, PID: m.pid(), State: m.state, Generation: m.generation.number,
			Connections: m.channel.report.Connections, Lag: m.beat.Lag, Memory: m.beat.Memory,
		}
		if m.state == Serving && m.silentChecks > 2 { // frozen, so its last heartbeat is stale
			w.Lag = max(w.Lag, time.Duration(m.silentChecks-1)*p.beatEvery())
		}
		workers = append(workers, w)
	}
	for id := range p.slots {
		if p.ctx.Err() == nil && !slices.ContainsFunc(workers, func(w WorkerStatus) bool { return w.ID == id && w.State != Draining }) {
			workers = append(workers, WorkerStatus{ID: id, State: Down, Generation: p.current.number})
		}
	}
	for i, w := range workers {
		if w.ID < len(p.slots) {
			workers[i].Restarts = p.slots[w.ID].restarts
		}
	}
	slices.SortStableFunc(workers, func(a, b WorkerStatus) int { return a.ID - b.ID })
	return workers
}

// Ready reports why new clients should go elsewhere.
func (p *Primary) Ready() error {
	if p.serving.Load() == 0 {
		return errors.New("no worker is serving")
	}
	return nil
}

// Live reports a failure that only a restart of the primary would mend.
func (p *Primary) Live() error {
	if stall := tasks.Core(p.loop.Loop).Busy(); stall > p.cfg.HangTimeout {
		return fmt.Errorf("the primary has been stuck for %v", stall.Round(time.Millisecond))
	}
	if p.allExhausted.Load() {
		return errors.New("every worker keeps failing")
	}
	return nil
}
