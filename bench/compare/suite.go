//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// turnAllowance bounds a turn, beyond the time for which it applies load.
const turnAllowance = 2 * time.Minute

type suite struct {
	options    options
	core       int // The server's.
	clientCore int
	equipment  equipment
	progress   io.Writer
}

// result is one server's samples in one row.
type result struct {
	server string
	rounds rounds
}

// measure lets the servers take turns in every round, so that a slow spell of
// the machine falls on all of them. The first failure ends it.
func (s suite) measure(ctx context.Context, r row, servers []server) ([]result, error) {
	servers = slices.DeleteFunc(r.contestants(servers), func(candidate server) bool { return candidate.absence() != "" })
	results := make([]result, len(servers))
	for round := range s.options.rounds {
		_, _ = fmt.Fprintf(s.progress, "%s: round %d of %d\n", r, round+1, s.options.rounds)
		for place := range servers {
			i := (round + place) % len(servers) // A different server goes first each round.
			measured, err := s.takeTurn(ctx, r, servers[i])
			if err != nil {
				return nil, fmt.Errorf("FAILED: %s, round %d, %s: %w", r, round+1, servers[i], err)
			}
			results[i] = result{server: servers[i].name, rounds: append(results[i].rounds, measured)}
		}
	}
	return results, nil
}

// takeTurn uses a fresh process, so that no turn inherits another's heap.
func (s suite) takeTurn(ctx context.Context, r row, contestant server) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.duration+turnAllowance)
	defer cancel()
	t := turn{options: s.options, progress: s.progress, files: r.files}
	release, err := s.equip(ctx, r, &contestant, &t)
	if err != nil {
		return nil, err
	}
	defer release()
	if contestant.mode != "" {
		t.operator = operator{contestant.binary, s.equipment.controlSocket}
		contestant.args = slices.Concat(contestant.args, []string{"--control", t.operator.socket})
		defer os.Remove(t.operator.socket) // A killed server leaves it.
	}
	if t.server, err = contestant.start(ctx, s.core); err != nil {
		return nil, err
	}
	t.port = t.server.Port(r.protocol)
	measured, err := s.sample(ctx, r, contestant, t)
	log := t.server.Stop()
	if err != nil {
		return nil, fmt.Errorf("%w\nthe server logged:\n%s", err, log)
	}
	return measured, nil
}

// sample measures, and checks that the server ran as the row says.
func (s suite) sample(ctx context.Context, r row, contestant server, t turn) (sample, error) {
	if contestant.mode != "" {
		if err := t.operator.confirm(ctx, contestant.mode, r.workers); err != nil {
			return nil, err
		}
	}
	measured, err := r.measure(ctx, t)
	if err != nil {
		return nil, err
	}
	return measured, t.server.CheckPinned(s.core)
}
