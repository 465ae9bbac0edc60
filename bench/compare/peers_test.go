//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/proc"
)

// testSuite builds the named servers, for one very short round of these rows.
func testSuite(t *testing.T, names string, rows []row) (suite, []server) {
	t.Helper()
	opts, err := parseOptions([]string{"-servers=" + names, "-rounds=1", "-duration=10ms"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	servers, err := buildAll(t.Context(), opts.servers, binaries)
	if err != nil {
		t.Fatal(err)
	}
	cores, err := proc.Cores()
	if err != nil {
		t.Fatal(err)
	}
	prepared, err := prepareFixtures(t.Context(), rows, binaries)
	if err != nil {
		t.Fatal(err)
	}
	return suite{options: opts, core: cores[0], clientCore: cores[len(cores)-1], fixtures: prepared, progress: io.Discard}, servers
}

// TestPeers runs the real peer binaries, built as the benchmark builds them.
func TestPeers(t *testing.T) {
	s, peers := testSuite(t, "net/http,fasthttp,gnet", allRows)

	for _, r := range []row{plaintextRow, pipelinedRow, echoRow, jsonRow, churnRow, getRow, postRow, singleRow} {
		t.Run("answer "+r.name, func(t *testing.T) {
			results, err := s.measure(t.Context(), r, peers)
			if err != nil {
				t.Fatal(err)
			}
			for _, res := range results {
				if res.rounds[0][rate] <= 0 || res.rounds[0][cpuPerRequest] <= 0 {
					t.Errorf("%s: %v", res.server, res.rounds[0])
				}
			}
		})
	}

	demo, err := buildAll(t.Context(), allServers[:1], binaries)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range []row{stdRow.among(rota, netHTTP, fasthttp), upstreamRow, tlsRow.among(rota, netHTTP, fasthttp), eventsRow(20), newcomerRow.among(rota, gnet)} {
		t.Run("join Rota in "+r.name, func(t *testing.T) {
			results, err := s.measure(t.Context(), r, slices.Concat(demo, peers))
			if err != nil || len(results) != len(r.only) {
				t.Fatalf("got %v and %v, want results for %v", results, err, r.only)
			}
			for _, res := range results {
				for _, m := range r.metrics {
					// So short a turn may fall between two events.
					if value, ok := res.rounds[0][m]; !ok || value <= 0 && m != eventRate {
						t.Errorf("%s has no %s: %v", res.server, m.name, res.rounds[0])
					}
				}
			}
		})
	}

	for _, path := range []string{stdPlaintext, load.WebSocket} {
		t.Run("join Rota in holding idle connections to "+path, func(t *testing.T) {
			hold := func(ctx context.Context, t turn) (sample, error) {
				idle := &load.IdleSet{Port: t.port, Path: path}
				defer idle.Close()
				return nil, errors.Join(idle.GrowTo(ctx, 3), idle.Check())
			}
			r := row{protocol: httpProtocol, measure: hold}.among(rota, netHTTP)
			if _, err := s.measure(t.Context(), r, slices.Concat(demo, peers)); err != nil {
				t.Error(err)
			}
		})
	}

	t.Run("answer a request that arrives in two parts", func(t *testing.T) {
		if _, err := s.measure(t.Context(), row{protocol: httpProtocol, measure: askInParts}, peers); err != nil {
			t.Error(err)
		}
	})

	t.Run("take turns in rotating order", func(t *testing.T) {
		rotating, turns := s, 0.0
		rotating.options.rounds = 3
		count := func(_ context.Context, t turn) (sample, error) {
			turns++
			_, err := t.server.Resident()
			return sample{rate: turns}, err
		}
		results, err := rotating.measure(t.Context(), row{protocol: httpProtocol, measure: count}, peers)
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range [][]float64{{1, 6, 8}, {2, 4, 9}, {3, 5, 7}} {
			if got := results[i].rounds.values(rate); !slices.Equal(got, want) {
				t.Errorf("%s had turns %v, want %v", results[i].server, got, want)
			}
		}
	})

	t.Run("a failure loses only its own server's figures in its own row", func(t *testing.T) {
		measure := func(_ context.Context, t turn) (sample, error) {
			if t.contestant.name == gnet {
				return nil, io.ErrUnexpectedEOF
			}
			return sample{rate: 7}, nil
		}
		failing := row{name: "first", protocol: httpProtocol, measure: measure, metrics: []metric{rate}}
		whole, out := s, &strings.Builder{}
		whole.options.rows = []row{failing, failing.among(fasthttp)}
		_, err := whole.run(t.Context(), peers, out)
		if err == nil || strings.Count(out.String(), "| 7/s") != 3 || !strings.Contains(out.String(), "FAILED: first, round 1, gnet") {
			t.Errorf("got %v and\n%s", err, out)
		}
	})

	t.Run("a failed turn fails the row and names the server", func(t *testing.T) {
		fail := func(context.Context, turn) (sample, error) { return nil, io.ErrUnexpectedEOF }
		_, err := s.measure(t.Context(), row{protocol: httpProtocol, measure: fail}, peers)
		if !errors.Is(err, io.ErrUnexpectedEOF) || !strings.Contains(err.Error(), netHTTP) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRealtimeRowsMeasureEveryContestant(t *testing.T) {
	holdCompressed := row{name: "idle", protocol: httpProtocol, only: compressedIdleRow.only, measure: func(ctx context.Context, t turn) (sample, error) {
		idle := &load.IdleSet{Port: t.port, Path: load.CompressedWebSocket}
		defer idle.Close()
		return nil, errors.Join(idle.GrowTo(ctx, 3), idle.Check())
	}}
	rows := []row{broadcastRow(20, false), broadcastRow(20, true), holdCompressed, webSocketRow, udpRow, udpBurstRow}
	s, servers := testSuite(t, "rota,rota-no-uring,net/http,gnet,gws,net-udp", rows)
	for _, r := range rows {
		results, err := s.measure(t.Context(), r, servers)
		if err != nil || len(results) != len(r.only) {
			t.Errorf("%s: got %v and %v, want results for %v", r, results, err, r.only)
		}
		for _, res := range results {
			for _, m := range r.metrics {
				if res.rounds[0][m] <= 0 {
					t.Errorf("%s: %s has no %s: %v", r, res.server, m.name, res.rounds[0])
				}
			}
		}
	}
}

// askInParts sends two requests and cuts the second inside its final blank
// line. The first reply shows that the server has read up to the cut.
func askInParts(_ context.Context, t turn) (sample, error) {
	const request = "GET /plaintext HTTP/1.1\r\nHost: localhost\r\n\r\n"
	conn, err := net.Dial("tcp4", fmt.Sprintf("127.0.0.1:%d", t.port))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return nil, err
	}
	replies := bufio.NewReader(conn)
	for _, part := range []string{request + request[:len(request)-1], "\n"} {
		if _, err := io.WriteString(conn, part); err != nil {
			return nil, err
		}
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(reply.Body)
		if err := errors.Join(err, reply.Body.Close()); err != nil {
			return nil, err
		}
		if string(body) != "Hello, World!" {
			return nil, fmt.Errorf("got the body %q", body)
		}
	}
	return nil, nil
}
