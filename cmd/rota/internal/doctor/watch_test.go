package doctor

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/metrics"
)

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// replay serves the snapshots in turn, and then calls after for each request.
func replay(snapshots []metrics.Snapshot, after http.HandlerFunc) *http.ServeMux {
	var served atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/vitals", func(w http.ResponseWriter, r *http.Request) {
		if i := int(served.Add(1)) - 1; i < len(snapshots) {
			_ = json.NewEncoder(w).Encode(snapshots[i]) // the doctor reports what is missing
		} else {
			after(w, r)
		}
	})
	return mux
}

func examine(ctx context.Context, t *testing.T, cfg Config, wants ...string) Report {
	t.Helper()
	report, err := Examine(ctx, cfg)
	for _, want := range wants {
		if err != nil || !strings.Contains(report.String(), want) {
			t.Fatalf("%v; %q is not in:\n%s", err, want, report)
		}
	}
	return report
}

func TestWrongTargetGetsAClearError(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{http.StatusNotFound, "", "not the admin endpoint"},
		{http.StatusOK, "<html>", "not the admin endpoint"},
		{http.StatusOK, `{"version":1}`, "not the admin endpoint"},
		{http.StatusOK, `{"processes":"changed","version":2}`, "version 2, and this rota reads version 1"},
		{http.StatusUnauthorized, "\x1b[2J", "it answered 401 Unauthorized: \ufffd[2J"},
	} {
		at := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		_, err := Examine(t.Context(), Config{Address: at, Duration: time.Hour})
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), at) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestEndpointMayBeUnderAPrefixOrOnAUnixSocket(t *testing.T) {
	snapshots := watchOf(slowQuery).snapshots
	prefixed := serve(t, http.StripPrefix("/Ops", replay(snapshots, http.NotFound)))
	examine(t.Context(), t, Config{Address: prefixed + "/Ops/metrics", Duration: step}, "slow dependency")

	t.Chdir(t.TempDir()) // whose own name may be too long for a socket
	ln, err := net.Listen("unix", "admin")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: ln, Config: &http.Server{Handler: replay(snapshots, http.NotFound)}}
	server.Start()
	defer server.Close()
	examine(t.Context(), t, Config{Address: "unix:admin", Duration: step}, "slow dependency")
}

func TestInterruptKeepsTheDiagnosisOfAServiceThatWentAway(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	at := serve(t, replay(watchOf(slowQuery).snapshots[:2], func(http.ResponseWriter, *http.Request) {
		interrupt()
		panic(http.ErrAbortHandler)
	}))
	examine(ctx, t, Config{Address: at, Duration: 2 * time.Minute}, "Verdict: slow dependency", "interrupted", "stopped answering")
}

func TestProfilesAreAddedToEarlierOnesAndMayFail(t *testing.T) {
	mux := replay(watchOf(slowQuery, func(s *service) { s.Mode = processMode }).snapshots, http.NotFound)
	mux.HandleFunc("GET /debug/pprof/{kind}", func(w http.ResponseWriter, r *http.Request) {
		switch asked := r.PathValue("kind") + "?" + r.URL.RawQuery; asked {
		case "profile?seconds=1":
			http.Error(w, "profiling is \x1b already on", http.StatusInternalServerError)
		case "heap?":
			_, _ = io.WriteString(w, "<html>")
		default:
			_, _ = io.WriteString(w, gzipMagic+asked)
		}
	})
	cfg := Config{Address: serve(t, mux), Duration: step, ProfileDir: filepath.Join(t.TempDir(), "new folder")}
	for range 2 {
		report := examine(t.Context(), t, cfg, "Verdict: slow dependency", "already on", "not a profile", "go tool pprof -top '"+cfg.ProfileDir)
		for i, want := range []string{"profile?seconds=1&worker=0", "heap?worker=0"} {
			if got, err := os.ReadFile(report.Profiles[2+i].Path); string(got) != gzipMagic+want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
	}
	files, err := os.ReadDir(cfg.ProfileDir)
	if len(files) != 4 {
		t.Fatalf("got %v, %v", files, err)
	}
	cfg.ProfileDir = filepath.Join(cfg.ProfileDir, files[0].Name())
	examine(t.Context(), t, cfg, "Verdict: slow dependency", "The heap profile of worker-0 was not saved: mkdir ")
}
