package observe_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/observe"
	"github.com/rota/rota/server"
)

func unstarted(t *testing.T) (*rig.Rig, *observe.Admin) {
	admin := observe.New(server.New(server.Config{Mode: cluster.WorkerMode}), observe.Config{})
	t.Cleanup(func() { admin.Close() })
	return &rig.Rig{T: t}, admin
}

func TestListenTakesEachFormOfAddress(t *testing.T) {
	r, admin := unstarted(t)
	folder, err := os.MkdirTemp("", "rota") //nolint:usetesting // a socket's path must be short
	r.Must(err)
	defer os.RemoveAll(folder)
	for _, address := range []string{"0", " 0 ", anyPort, "localhost:0", "unix:" + filepath.Join(folder, "admin")} {
		at, err := admin.Listen(address)
		r.Must(err)
		if tcp, ok := at.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
			t.Fatalf("%q is on %v", address, at)
		}
		(&target{Rig: r, addr: at}).dial(getOf("/livez")).want(http.StatusOK)
	}
	r.Must(admin.Close())
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("Close left %v", left)
	}
}

func TestListenReportsABadOrBusyAddress(t *testing.T) {
	r, admin := unstarted(t)
	busy, err := admin.Listen(anyPort)
	r.Must(err)
	for _, address := range []string{"99999", "127.0.0.1", "http://127.0.0.1:0", "unix:", busy.String()} {
		if at, err := admin.Listen(address); err == nil || at != nil {
			t.Errorf("%q: got %v, %v", address, at, err)
		}
	}
}

func TestCloseFreesThePortAtOnceAndForGood(t *testing.T) {
	r, admin := unstarted(t)
	at, err := admin.Listen(anyPort)
	r.Must(err)
	r.Must(admin.Close())
	again, err := net.Listen("tcp", at.String())
	r.Must(err)
	r.Must(again.Close())
	r.Must(admin.Close())
	if _, err := admin.Listen(anyPort); !errors.Is(err, http.ErrServerClosed) {
		t.Errorf("Listen after Close: got %v", err)
	}
}

func TestOnLoopbackDebugRoutesRefuseAForeignHost(t *testing.T) {
	r, admin := unstarted(t)
	at, err := admin.Listen(anyPort)
	r.Must(err)
	c := (&target{Rig: r, addr: at}).dial("")
	for host, allowed := range map[string]bool{
		at.String(): true, "localhost": true, "LocalHost:80": true, "[::1]:80": true,
		"site.example": false, "localhost.site.example:80": false, "127.0.0.1.site.example": false,
	} {
		for path, open := range map[string]bool{"/metrics": true, "/livez": true, "/debug/vitals": false, "/debug/pprof/": false, "/%64ebug/pprof/heap": false} {
			want := http.StatusForbidden
			if allowed || open {
				want = http.StatusOK
			}
			if got, _ := c.send(fmt.Sprintf("GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, host)).reply(); got != want {
				t.Errorf("%s of %s: got %d, want %d", path, host, got, want)
			}
		}
	}
}

func TestItAnswersBeforeTheStart(t *testing.T) {
	r, admin := unstarted(t)
	own := httptest.NewServer(http.StripPrefix("/admin", admin))
	defer own.Close()
	s := &target{Rig: r, adminURL: own.URL + "/admin"}
	s.get(s.adminURL+"/livez", http.StatusOK)
	s.get(s.adminURL+"/readyz", http.StatusServiceUnavailable)
	s.scrape().wantAtLeast(t, "rota_memory_budget_bytes", 1)
	if index := s.get(s.adminURL+"/debug/pprof", http.StatusOK); !strings.Contains(index, `href="heap"`) {
		t.Errorf("the index is %s", index)
	}
}

func TestReadinessHasTheChecksAndCountsOutlastTheStop(t *testing.T) {
	onOneDriver(t, func(s *site) {
		s.adminCfg.Checks = append(s.adminCfg.Checks, func(context.Context) error { return s.released.Err() })
		s.start()
		s.get(s.adminURL+"/readyz", http.StatusOK)
		s.release()
		s.get(s.adminURL+"/readyz", http.StatusServiceUnavailable)
		s.get(s.url("/hello/ada"), http.StatusOK)
		s.scrape().want(s, map[string]float64{"rota_worker_up": 2, "rota_worker_restarts_total": 0})
		s.stop()
		s.scrape().want(s, map[string]float64{"rota_worker_up": 0, "rota_http_requests_total": 1})
	})
}

func TestAStuckCollectorCostsOnlyTheProgramsMetrics(t *testing.T) {
	onOneDriver(t, func(s *site) {
		own := prometheus.NewRegistry()
		own.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "stuck"}, func() float64 {
			<-s.released.Done()
			return 7
		}))
		s.adminCfg.Gatherer = own
		s.start()
		s.scrape().want(s, map[string]float64{"rota_worker_up": 2})
		s.release()
		s.scrape().want(s, map[string]float64{"rota_worker_up": 2, "stuck": 7})
	})
}

func TestNewAfterTheStartPanics(t *testing.T) {
	r := &rig.Rig{T: t}
	srv := server.New(server.Config{Mode: cluster.WorkerMode, Workers: 1, Supervision: cluster.Supervision{ControlSocket: "off"}})
	srv.HTTP(anyPort, server.NewMux())
	r.Must(srv.Start(t.Context()))
	t.Cleanup(func() { r.Must(srv.Wait()) })
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "observe.New") {
			t.Errorf("got %s", got)
		}
	}()
	observe.New(srv, observe.Config{})
}

func TestTheDefaultMuxGetsExpvarButNoProfiles(t *testing.T) {
	for path, want := range map[string]string{"/debug/pprof/": "", "/debug/pprof/heap": "", "/metrics": "", "/debug/vars": "GET /debug/vars"} {
		if _, got := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, path, nil)); got != want {
			t.Errorf("%s has the pattern %q, want %q", path, got, want)
		}
	}
}

func TestPackageServerLinksNoPrometheus(t *testing.T) {
	t.Parallel()
	out, err := exec.Command(rig.Program(t, "go"), "list", "-deps", "../server").CombinedOutput()
	if deps := string(out); err != nil || !strings.Contains(deps, "rota/reactor") || strings.Contains(deps, "prometheus") || strings.Contains(deps, "expvar") {
		t.Errorf("got %v and\n%s", err, deps)
	}
}
