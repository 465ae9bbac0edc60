//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

// binaries is a directory that the tests share, so that each server is built once.
var binaries string

func TestMain(m *testing.M) {
	load.HoldIfAsked()
	var err error
	if binaries, err = os.MkdirTemp("", "rota-compare-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// TestProcessRows runs small versions of them on the real demo, and on Node if it is there.
func TestProcessRows(t *testing.T) {
	s, servers := testSuite(t, "rota,node", nil)
	small := multitudeRow(100)
	small.files = 256
	for _, r := range []row{reloadRow(2), crashRow, processRow, connectionsRow, small, observedRow, restingRow} {
		t.Run(r.name, func(t *testing.T) {
			results, err := s.measure(t.Context(), r, servers)
			if err != nil || len(results) < len(r.setups) {
				t.Fatalf("got %v and %v", results, err)
			}
			for _, res := range results {
				for _, m := range r.metrics {
					if _, ok := res.rounds[0][m]; !ok {
						t.Errorf("%s has no %s: %v", res.server, m.name, res.rounds[0])
					}
				}
			}
			if r.name == small.name && results[0].rounds[0][held] != 100 {
				t.Errorf("not all were held: %v", results[0].rounds[0])
			}
		})
	}
}

func TestACrashExcusesOnlyTheDeadWorkersConnections(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	k := killing{pid: 7, before: at(10), after: at(12)}
	tests := []struct {
		name         string
		err          error
		owner        int
		began, ended int64
		want         metric
	}{
		{"its keep-alive connection", load.ErrLost, 7, 13, 14, ownKeepAlives},
		{"the same, too early", load.ErrLost, 7, 8, 9, othersFailed},
		{"the same, garbled", load.ErrWrongReply, 7, 9, 13, othersFailed},
		{"another's", load.ErrLost, 8, 9, 13, othersFailed},
		{"a new one in flight", load.ErrLost, 0, 11, 13, ownFresh},
		{"the same, left hanging", fmt.Errorf("%w: %w", load.ErrLost, os.ErrDeadlineExceeded), 0, 11, 16, othersFailed},
		{"a new one after the death", load.ErrLost, 0, 13, 14, othersFailed},
		{"a refusal", syscall.ECONNREFUSED, 0, 11, 13, refusedConnects},
	}
	for _, test := range tests {
		if got := k.classify(load.Failure{Err: test.err, Owner: test.owner, Began: at(test.began), Ended: at(test.ended)}); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got.name, test.want.name)
		}
	}
}

func TestOneBadRoundMissesATargetOfNone(t *testing.T) {
	r := row{metrics: []metric{failedRequests}, targets: []target{none(failedRequests)}}
	if got := report(r, []result{{rota, roundsOf(failedRequests, 0, 3, 0)}}); !strings.Contains(got, "MISSED") || !strings.Contains(got, "| 3 ") {
		t.Errorf("got\n%s", got)
	}
}

func TestAMissingNodeIsExplainedWhereItWouldRun(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	chosen, err := pick(allServers, node)
	if err == nil {
		chosen, err = buildAll(t.Context(), chosen, t.TempDir())
	}
	if err != nil {
		t.Fatal(err)
	}
	if results, err := (suite{}).measure(t.Context(), connectionsRow, chosen); err != nil || len(results) > 0 {
		t.Errorf("got %v and %v", results, err)
	}
	if got := absences(connectionsRow, chosen); !strings.Contains(got, "not in PATH") || absences(slicedRow, chosen) != "" {
		t.Errorf("got %q", got)
	}
}
