package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/scheduler"
)

func (p *primary) status(ctx context.Context) (Status, error) {
	workers := make(chan []WorkerStatus, 1)
	if err := p.call(ctx, context.Background(), func(*scheduler.Task) error {
		workers <- p.describeWorkers()
		return nil
	}); err != nil {
		return Status{}, err
	}
	return Status{PID: os.Getpid(), Mode: ProcessMode, Workers: <-workers}, nil
}

func (p *primary) describeWorkers() (workers []WorkerStatus) {
	for _, m := range p.workers {
		w := WorkerStatus{
			ID: m.id, PID: m.pid(), State: m.state, Generation: m.generation.number,
			Connections: m.channel.report.Connections, Lag: m.beat.Lag, Memory: m.beat.Memory,
		}
		if m.state == WorkerServing && m.silentChecks > 2 { // frozen, so its last word is stale
			w.Lag = max(w.Lag, time.Duration(m.silentChecks-1)*p.beatEvery())
		}
		workers = append(workers, w)
	}
	for id := range p.slots {
		if p.ctx.Err() == nil && !slices.ContainsFunc(workers, func(w WorkerStatus) bool { return w.ID == id && w.State != WorkerDraining }) {
			workers = append(workers, WorkerStatus{ID: id, State: WorkerDown, Generation: p.current.number})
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

func (p *primary) ready() error {
	if p.serving.Load() == 0 {
		return errors.New("no worker is serving")
	}
	return nil
}

func (p *primary) live() error {
	if stall := seam.Open(p.loop.Loop).Busy(); stall > p.cfg.HangTimeout {
		return fmt.Errorf("the primary has been stuck for %v", stall.Round(time.Millisecond))
	}
	if p.allExhausted.Load() {
		return errors.New("every worker keeps failing")
	}
	return nil
}
