package observe_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

func TestSemaphoreUseWaitsAndRefusals(t *testing.T) {
	onOneDriver(t, func(s *site) {
		name, brief := freshName(), freshName()
		s.mux.Handle("/", server.Guard(s.fullSemaphore(semaphore.Config{Name: name, Queue: 2}))(hello))
		s.mux.Handle("/brief", server.Guard(s.fullSemaphore(semaphore.Config{Name: brief, Timeout: time.Millisecond}))(hello))
		s.start()
		of := func(metric, reason string) string {
			return fmt.Sprintf("rota_semaphore_%s{semaphore=%q,%s}", metric, name, reason)
		}
		patient, leaving := s.dial(getOf("/")), s.dial(getOf("/"))
		s.await(of("waiting", ""), 2).want(s, map[string]float64{of("limit", ""): 1, of("in_use", ""): 1, of("refusals_total", ""): 0})
		s.awaitAtLeast(of("wait_seconds_total", ""), dwell.Seconds())
		s.dial(getOf("/")).want(http.StatusTooManyRequests)
		s.dial(getOf("/brief")).want(http.StatusTooManyRequests)
		s.Reset(leaving.Client)
		s.await(of("waiting", ""), 1)
		s.release()
		patient.want(http.StatusOK)
		s.await(of("in_use", ""), 0).want(s, map[string]float64{
			of("waiting", ""): 0, of("granted_total", ""): 2, of("waits_total", ""): 2, of("refusals_total", ""): 2,
			of("refusals_total", `reason="queue_full"`): 1, of("refusals_total", `reason="abandoned"`): 1,
			fmt.Sprintf(`rota_semaphore_refusals_total{semaphore=%q,reason="timeout"}`, brief): 1,
		})
	})
}

func TestPoolQueueCallsAndRefusals(t *testing.T) {
	onOneDriver(t, func(s *site) {
		name := freshName()
		s.mux.Handle("/", offloadTo(s.newPool(scheduler.PoolConfig{Name: name, Size: 1, Queue: 2}), "db.query", s.blockUntilReleased))
		s.start()
		of := func(metric, label string) string { return fmt.Sprintf("rota_pool_%s{pool=%q,%s}", metric, name, label) }
		admitted := []*wire{s.dial(getOf("/")), s.dial(getOf("/")), s.dial(getOf("/"))}
		s.await(of("running", ""), 1)
		s.await(of("queue_length", ""), 2)
		s.dial(getOf("/")).want(http.StatusServiceUnavailable)
		s.awaitAtLeast(of("call_seconds_total", `stage="queued"`), dwell.Seconds())
		s.awaitAtLeast(of("call_seconds_total", `stage="running"`), dwell.Seconds())
		s.release()
		for _, c := range admitted {
			c.want(http.StatusOK)
		}
		s.scrape().want(s, map[string]float64{
			of("size", ""): 1, of("running", ""): 0, of("queue_length", ""): 0,
			of("calls_total", `call="db.query"`): 3, of("refusals_total", `call="db.query"`): 1,
		})
	})
}

func TestWaitsAndFailuresShowByUpstream(t *testing.T) {
	onOneDriver(t, func(s *site) {
		live, dead := "unix:"+filepath.Join(s.TempDir(), "a"), "unix:"+filepath.Join(s.TempDir(), "b")
		ln, err := net.Listen("unix", strings.TrimPrefix(live, "unix:"))
		s.Must(err)
		defer ln.Close()
		s.mux.Handle("/", proxy.To(dead, live))
		s.start()
		of := func(metric, upstream string) string {
			return fmt.Sprintf("rota_upstream_%s{upstream=%q}", metric, upstream)
		}
		asking := s.dial(getOf("/"))
		s.await(of("waiting", live), 1)
		s.awaitAtLeast(of("wait_seconds_total", live), dwell.Seconds())
		conn, err := ln.Accept()
		s.Must(err)
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
		asking.want(http.StatusOK)
		s.scrape().want(s, map[string]float64{
			of("waiting", live): 0, of("calls_total", live): 1, of("failures_total", live): 0, of("retries_total", live): 0,
			of("waiting", dead): 0, of("calls_total", dead): 1, of("failures_total", dead): 1, of("retries_total", dead): 1,
			fmt.Sprintf(`rota_upstream_failures_total{upstream=%q,reason="connect"}`, dead): 1,
		})
	})
}

func TestPausedAndBackloggedConnectionsComeAndGo(t *testing.T) {
	onEachDriver(t, func(s *site) {
		s.mux.Handle("/download", loopDownload)
		s.mux.Handle("/upload", func(w *server.Response, r *server.Request) error {
			if err := s.awaitRelease(w, r); err != nil {
				return err
			}
			_, err := io.Copy(io.Discard, r.Body())
			return err
		})
		s.start()
		wantCalm := func(connections float64) {
			s.Helper()
			s.await("rota_connections_paused", 0)
			s.await("rota_connections_backlogged", 0)
			s.await("rota_connections", connections)
		}

		reading, leaving := s.dial(getOf("/download")), s.dial(getOf("/download"))
		s.await("rota_connections_backlogged", 2)
		s.await("rota_connections_paused", 2).want(s, map[string]float64{"rota_connections": 2})
		s.awaitAtLeast("rota_buffered_bytes", 64<<10)
		reading.want(http.StatusOK)
		s.Reset(leaving.Client)
		wantCalm(1)

		const size = 1 << 20
		go fmt.Fprintf(reading, "POST /upload HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size))
		s.await("rota_connections_paused", 1).want(s, map[string]float64{"rota_connections_backlogged": 0})
		s.release()
		reading.want(http.StatusOK)
		wantCalm(1)
		reading.Close()
		wantCalm(0)
		s.await("rota_buffered_bytes", 0)
	})
}

func TestTheMemoryBudgetAndItsEvictions(t *testing.T) {
	onEachDriver(t, func(s *site) {
		const budget = 32 << 20
		s.Must(backpressure.SetMemoryBudget(budget))
		defer func() { s.Must(backpressure.SetMemoryBudget(0)) }()
		doc := strings.Repeat("x", budget/2)
		s.mux.Handle("/", func(w *server.Response, _ *server.Request) error { return w.JSON(200, doc) })
		s.start()
		before := s.await(`rota_memory_budget_bytes{process="main"}`, budget).sum("rota_memory_evictions_total")
		var stalled []*wire
		for range 3 { // the last has to wait for memory
			stalled = append(stalled, s.dial(getOf("/")))
		}
		s.awaitAtLeast("rota_memory_evictions_total", before+1)
		for _, c := range stalled {
			c.Close()
		}
		s.await("rota_connections", 0)
		s.await("rota_buffered_bytes", 0)
	})
}
