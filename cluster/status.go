package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/cluster/internal/primary"
	"github.com/rota/rota/internal/base/procs"
)

// Status is the state of a cluster.
type Status struct {
	// PID is the primary's, or the only process's.
	PID  int  `json:"pid"`
	Mode Mode `json:"mode"`
	// Workers is in the order of their IDs. One that is starting or draining may share its ID with another.
	Workers []WorkerStatus `json:"workers"`
	// Moves is nil except in a primary.
	Moves *Moves `json:"moves,omitempty"`
}

// Moves counts, since the primary started, what became of the connections of workers that were replaced or scaled away.
type Moves struct {
	Moved int `json:"moved"`
	// Closed counts those that ended instead, whichever side closed them, and those that the new worker could not restore.
	Closed int `json:"closed"`
}

// WorkerStatus is the state of a worker. A worker process's lag and memory are up to a second old.
type WorkerStatus struct {
	ID int `json:"id"`
	// PID is 0 while it is down.
	PID   int         `json:"pid"`
	State WorkerState `json:"state"`
	// Generation is 1 at the start, and one more after each reload.
	Generation  int `json:"generation"`
	Connections int `json:"connections"`
	// Lag is how long new work waits for its loop.
	Lag time.Duration `json:"lag_ns"`
	// Memory is the resident size of its process, on Linux.
	Memory int64 `json:"memory_bytes"`
	// Restarts counts the times that the worker of this ID was replaced, other than by a reload.
	Restarts int `json:"restarts"`
}

// WorkerState is a stage of a worker's life. It goes from starting to serving to draining, and may skip serving.
type WorkerState string

// The states.
const (
	WorkerStarting WorkerState = "starting"
	WorkerServing  WorkerState = "serving"
	WorkerDraining WorkerState = "draining"
	// WorkerDown stands for a worker that has died, and whose replacement has yet to start.
	WorkerDown WorkerState = "down"
)

// Status returns the state of every worker or, in a worker process, of that one. It blocks briefly.
func (c *Cluster) Status(ctx context.Context) (Status, error) {
	if !c.running.Load() {
		return Status{}, errNotStarted
	}
	if c.supervisor != nil {
		return c.primaryStatus(ctx)
	}
	status, memory := Status{PID: os.Getpid(), Mode: c.cfg.Mode}, procs.Resident()
	for _, w := range c.workers {
		state := WorkerServing
		if w.draining.Err() != nil {
			state = WorkerDraining
		}
		status.Workers = append(status.Workers, WorkerStatus{
			ID: w.id, PID: status.PID, State: state, Generation: c.generation, Connections: w.load(), Lag: w.lag(), Memory: memory,
		})
	}
	return status, nil
}

var workerStates = [...]WorkerState{
	primary.Starting: WorkerStarting, primary.Serving: WorkerServing, primary.Draining: WorkerDraining, primary.Down: WorkerDown,
}

func (c *Cluster) primaryStatus(ctx context.Context) (Status, error) {
	workers, moves, err := c.supervisor.Status(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{PID: os.Getpid(), Mode: ProcessMode, Moves: new(Moves(moves))}
	for _, w := range workers {
		status.Workers = append(status.Workers, WorkerStatus{
			ID: w.ID, PID: w.PID, State: workerStates[w.State], Generation: w.Generation,
			Connections: w.Connections, Lag: w.Lag, Memory: w.Memory, Restarts: w.Restarts,
		})
	}
	return status, nil
}

// lag times a call to the loop. If that is not made soon, the stall so far says enough.
func (w *Worker) lag() time.Duration {
	if stall := w.busy(); stall > balance.StallThreshold || w.gone() {
		return stall
	}
	asked, answered := time.Now(), make(chan struct{})
	w.post(func() { close(answered) })
	select {
	case <-answered:
	case <-time.After(balance.StallThreshold):
	}
	return max(time.Since(asked), w.busy())
}

func (w *Worker) busy() time.Duration {
	if w.gone() {
		return 0
	}
	return w.core.Busy()
}

// ready reports why new clients should go elsewhere.
func (c *Cluster) ready() error {
	switch {
	case c.unready.Load():
		return ErrDraining
	case !c.running.Load():
		return errors.New("the server is starting")
	case c.supervisor != nil:
		return c.supervisor.Ready()
	default:
		return nil
	}
}

// live reports what only a restart of this process would mend.
func (c *Cluster) live() error {
	if !c.running.Load() || c.draining.Err() != nil { // a stop has timeouts of its own
		return nil
	}
	if c.supervisor != nil {
		return c.supervisor.Live()
	}
	for _, w := range c.workers {
		if stall := w.busy(); stall > c.cfg.Supervision.HangTimeout {
			return fmt.Errorf("worker %d has been stuck for %v", w.id, stall.Round(time.Millisecond))
		}
	}
	return nil
}
