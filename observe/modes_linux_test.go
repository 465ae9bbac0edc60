package observe_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
)

const helloCount = `rota_http_requests_total{route="/hello",status="200"}`

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	promtool := rig.Program(t, "promtool")
	inBothModes(t, func(s *service) {
		s.dialBoth()
		s.get(s.url("/call/db.query"), http.StatusOK)
		s.get(s.url("/upstream"), http.StatusOK)
		text := s.get(s.adminURL+"/metrics", http.StatusOK)
		for _, m := range documentedMetrics(s) {
			needsOverload := m.name == "rota_http_requests_shed_total" // which has a test of its own
			needsPrimary := m.name == "rota_reload_connections_total" && s.mode != cluster.ProcessMode
			if !needsOverload && !needsPrimary && !strings.Contains(text, fmt.Sprintf("# TYPE %s %s\n", m.name, m.kind)) {
				s.Errorf("there is no %s %s", m.kind, m.name)
			}
		}
		check := exec.Command(promtool, "check", "metrics")
		check.Stdin = strings.NewReader(text)
		if out, err := check.CombinedOutput(); err != nil {
			s.Errorf("%v: %s", err, out)
		}
	})
}

func TestEveryWayToTheMetricsCoversAllWorkers(t *testing.T) {
	inBothModes(t, func(s *service) {
		workers, hellos := s.dialBoth()
		texts := []string{s.get(s.adminURL+"/metrics", http.StatusOK)}
		for _, c := range workers {
			for _, path := range []string{"/admin/metrics", "/own", "/default"} {
				texts = append(texts, c.send(getOf(path)).want(http.StatusOK))
			}
			for _, path := range []string{"/livez", "/readyz", "/debug/vitals", "/debug/pprof/", "/debug/pprof/heap?worker=1"} {
				c.send(getOf("/admin" + path)).want(http.StatusOK)
			}
			c.send(getOf("/admin/debug/pprof/heap?worker=2")).want(http.StatusBadRequest)
		}
		for _, text := range texts {
			all := parseSamples(text)
			all.want(s, map[string]float64{helloCount: hellos, "rota_worker_up": 2, `rota_semaphore_granted_total{semaphore="hellos"}`: hellos})
			all.wantAtLeast(s, `rota_worker_requests_total{worker="0"}`, 1)
			all.wantAtLeast(s, `rota_worker_requests_total{worker="1"}`, 1)
		}
		if strings.Contains(s.process.Logged(), "error gathering") {
			s.Error("a scrape was not whole")
		}
	}, gathererVariable+"=default")
}

func TestTheProgramsOwnMetricsComeFromEveryProcess(t *testing.T) {
	inBothModes(t, func(s *service) {
		workers, hellos := s.dialBoth()
		workers[1].send(getOf("/hello")).want(http.StatusOK)
		all := s.scrape()
		if s.mode == cluster.WorkerMode {
			all.want(s, map[string]float64{`app_hellos_total{process="own"}`: hellos + 1, "go_info": 1})
			return
		}
		all.want(s, map[string]float64{`app_hellos_total{exported_process="own"}`: hellos + 1, `app_hellos_total{process="main"}`: 0, "go_info": 3})
		all.wantAtLeast(s, `app_hellos_total{process="worker-0"}`, 1)
		all.wantAtLeast(s, `app_hellos_total{process="worker-1"}`, 2)
	})
}

func TestAGatherersOwnCopyIsLeftAlone(t *testing.T) {
	s := startService(t, cluster.ProcessMode, gathererVariable+"=cached")
	for range 3 {
		s.scrape().want(t, map[string]float64{`app_hellos_total{exported_process="own",process="main"}`: 0, "go_info": 3})
	}
}

func TestEveryRouteAnswersWhileAllLoopsAreBlocked(t *testing.T) {
	inBothModes(t, func(s *service) {
		s.get(s.url("/hold/primary"), http.StatusOK)
		held := s.holdBoth("1ms")
		s.process.AwaitLogs("holding", len(held)+1)
		for _, path := range []string{
			"/", "/livez", "/readyz", "/debug/vitals", "/debug/pprof/", "/debug/pprof/heap?worker=0", "/debug/pprof/goroutine?worker=1",
			"/debug/pprof/trace?seconds=0.01&worker=0", "/debug/pprof/profile?seconds=0.01&worker=1",
		} {
			s.get(s.adminURL+path, http.StatusOK)
		}
		const stall = 0.3
		for id := range held {
			s.awaitAtLeast(fmt.Sprintf(`rota_eventloop_lag_max_seconds{worker="%d"}`, id), stall)
			s.awaitAtLeast(fmt.Sprintf(`rota_eventloop_stalls_total{worker="%d"}`, id), 1)
		}
		s.await("rota_worker_up", 2).wantAtLeast(s, "rota_eventloop_busy_seconds_total", 2*stall)

		s.release()
		for _, c := range held {
			c.want(http.StatusOK)
		}
		// The stall is a sample for each millisecond, not one in all.
		all := s.awaitAtLeast(`rota_eventloop_phase_seconds_total{worker="0"}`, stall)
		quick := all.sum(`rota_eventloop_lag_seconds_bucket{worker="0",le="0.1"}`)
		all.wantAtLeast(s, `rota_eventloop_lag_seconds_count{worker="0"}`, quick+150)
	})
}

func TestChecksRunWhereHandlersDoAndOneThatPanicsFailsReadiness(t *testing.T) {
	inBothModes(t, func(s *service) {
		wantReadiness := func(want int) {
			s.Helper()
			if status, text, err := download(oneShot, s.adminURL+"/readyz"); status != want || strings.Contains(text, "database") {
				s.Errorf("got %d %q, %v; want %d and no detail", status, text, err, want)
			}
		}
		wantReadiness(http.StatusOK)
		s.Must(os.WriteFile(filepath.Join(s.folder, outageFile), nil, 0o600))
		wantReadiness(http.StatusServiceUnavailable)
		s.process.AwaitLog("the database is down")
	})
}
