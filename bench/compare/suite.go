//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rota/rota/bench/compare/internal/proc"
)

// turnAllowance bounds a turn, beyond the time for which it applies load.
const turnAllowance = 2 * time.Minute

type suite struct {
	options    options
	core       int // The server's.
	clientCore int
	fixtures   fixtures
	progress   io.Writer
}

// result is one server's samples in one row.
type result struct {
	server string
	rounds rounds
}

// measure lets the servers take turns in every round, so that a slow spell of the
// machine falls on all of them. A server that fails drops out, and has no result.
func (s suite) measure(ctx context.Context, r row, servers []server) (results []result, failures error) {
	if r.workers == everyCore {
		if err := proc.PinSelf(proc.AnyCore); err != nil {
			return nil, err
		}
		defer func(core int) { failures = errors.Join(failures, proc.PinSelf(core)) }(s.clientCore)
		s.core, s.clientCore = proc.AnyCore, proc.AnyCore
	}
	servers = slices.DeleteFunc(r.contestants(servers), func(candidate server) bool { return candidate.absent })
	taken, failed := map[string]rounds{}, map[string]bool{}
	count := cmp.Or(s.options.rounds, r.rounds, usualRounds)
	for round := 0; round < count && len(servers) > 0; round++ {
		_, _ = fmt.Fprintf(s.progress, "%s: round %d of %d\n", r, round+1, count)
		first := round % len(servers) // A different server goes first each round.
		for group := range slices.Chunk(slices.Concat(servers[first:], servers[:first]), r.atOnce(servers)) {
			samples, err := s.takeTurn(ctx, r, group)
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s, round %d, %s: %w", r, round+1, joinNames(group), err))
			}
			for i, member := range group {
				failed[member.name] = err != nil
				if err == nil {
					taken[member.name] = append(taken[member.name], samples[i])
				}
			}
		}
		servers = slices.DeleteFunc(servers, func(candidate server) bool { return failed[candidate.name] })
	}
	for _, survivor := range servers {
		results = append(results, result{survivor.name, taken[survivor.name]})
	}
	return results, failures
}

// takeTurn uses fresh processes, so that no turn inherits another's heap.
func (s suite) takeTurn(ctx context.Context, r row, group []server) (samples []sample, err error) {
	s.options.duration *= time.Duration(max(r.stretch, 1))
	ctx, cancel := context.WithTimeout(ctx, s.options.duration+turnAllowance)
	defer cancel()
	turns := make([]turn, len(group))
	for i, contestant := range group {
		t := &turns[i]
		*t = turn{options: s.options, contestant: contestant, program: contestant.binary, unpinned: r.workers == everyCore, progress: s.progress, files: r.files}
		defer func() {
			if log := t.end(); err != nil && log != "" {
				err = fmt.Errorf("%w\n%s logged:\n%s", err, contestant, log)
			}
		}()
		if err := s.begin(ctx, r, t, i); err != nil {
			return nil, err
		}
	}
	if samples, err = r.sample(ctx, turns); err != nil {
		return nil, err
	}
	for _, t := range turns {
		err = errors.Join(err, t.server.CheckPinned(s.core))
	}
	return samples, err
}

// begin starts the turn's server, and checks that it runs as the row says.
func (s suite) begin(ctx context.Context, r row, t *turn, place int) (err error) {
	if err := s.attachFixtures(ctx, r, t); err != nil {
		return err
	}
	c := &t.contestant
	if c.mode != "" {
		t.operator = operator{c.binary, fmt.Sprint(s.fixtures.controlSocket, place)}
		c.args = slices.Concat(c.args, []string{"--control", t.operator.socket})
	}
	if t.server, err = c.start(ctx, s.core); err != nil {
		return err
	}
	t.port = t.server.Port(r.protocol)
	for _, port := range t.ports {
		if err := awaitListener(ctx, port); err != nil {
			return err
		}
	}
	if c.mode != "" {
		return t.operator.confirm(ctx, c.mode, r.workers)
	}
	return nil
}

// end stops whatever begin started, and returns the server's log.
func (t *turn) end() (log string) {
	if t.server != nil {
		log = t.server.Stop()
	}
	for _, release := range t.releases {
		release()
	}
	if t.operator.socket != "" {
		_ = os.Remove(t.operator.socket) // A killed server leaves it.
	}
	return log
}
