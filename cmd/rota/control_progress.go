package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/rota/rota/cluster"
)

const (
	progressPoll = 50 * time.Millisecond
	// progressEvery is the least time between two lines of progress.
	progressEvery = 500 * time.Millisecond
	// moveLull is how long no connection must move, before those that are left count as staying.
	moveLull = 500 * time.Millisecond
)

// progress follows the connections of the workers that a reload or a scaling has retired.
type progress struct {
	before, now cluster.Status
	status      func(context.Context) (cluster.Status, error)
}

// draining returns how many workers are draining, and their connections.
func (p *progress) draining() (workers, connections int) {
	for _, w := range p.now.Workers {
		if w.State == cluster.WorkerDraining {
			workers, connections = workers+1, connections+w.Connections
		}
	}
	return workers, connections
}

// follow returns once the old workers have exited or, unless toTheEnd, no more connections are moving.
func (p *progress) follow(ctx context.Context, out io.Writer, toTheEnd bool) error {
	lastMove, lastLine, shown := time.Now(), time.Now(), ""
	for {
		workers, _ := p.draining()
		if !toTheEnd && time.Since(lastMove) >= moveLull {
			return nil
		}
		if line := p.String(); line != shown && time.Since(lastLine) >= progressEvery {
			fmt.Fprintln(out, line)
			lastLine, shown = time.Now(), line
		}
		time.Sleep(progressPoll) // also once the old workers have gone, as the new ones may yet decline a connection
		next, err := p.status(ctx)
		if err != nil || next.Moves == nil {
			return err
		}
		if next.Moves.Moved != p.now.Moves.Moved {
			lastMove = time.Now()
		}
		p.now = next
		if workers == 0 {
			return nil
		}
	}
}

func (p *progress) String() string {
	text := fmt.Sprintf("Connections: %d moved, %d closed", p.now.Moves.Moved-p.before.Moves.Moved, p.now.Moves.Closed-p.before.Moves.Closed)
	if _, connections := p.draining(); connections > 0 {
		text += fmt.Sprintf(", %d still on old workers", connections)
	}
	return text
}
