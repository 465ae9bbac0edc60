package moves

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
)

// builds is the folder of the releases "1" and "2". A measurement names one that it has filled beforehand.
var builds = os.Getenv("ROTA_TEST_BUILDS")

var build = sync.OnceValue(func() error {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	for _, release := range []string{"1", "2"} {
		binary := filepath.Join(builds, release)
		if _, err := os.Stat(binary); err == nil {
			continue
		}
		cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-ldflags=-w -X main.release="+release, "-o", binary, "./service")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	return nil
})

func TestMain(m *testing.M) {
	if builds == "" {
		builds, _ = os.MkdirTemp("", "rota") // a failure shows in the build
		defer os.RemoveAll(builds)
	}
	m.Run()
}

// site is the running service.
type site struct {
	*rig.Rig
	Settings
	primary   *rig.Process
	folder    string
	release   int
	cert      certs.Cert
	addresses map[string]string
}

func start(t *testing.T, settings Settings) *site {
	t.Helper()
	s := &site{Rig: &rig.Rig{T: t}, Settings: settings, release: 2, cert: certs.New(t, "test")}
	var err error
	s.folder, err = os.MkdirTemp("", "rota") //nolint:usetesting // a socket's path must be short
	s.Must(cmp.Or(err, build()))
	t.Cleanup(func() { os.RemoveAll(s.folder) })
	s.cert.Write(t, s.path(CertFile), s.path(KeyFile))
	s.deploy()
	s.primary = rig.StartFor(t, exec.Command(s.path("current"), s.folder), 10*time.Minute)
	s.Must(json.Unmarshal([]byte(s.primary.AwaitLog(`serving (\{.*)\n`)[1]), &s.addresses))
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.folder, name) }

// deploy installs the other release, with the site's settings.
func (s *site) deploy() {
	s.release = 3 - s.release
	text, err := json.Marshal(s.Settings)
	s.Must(cmp.Or(err,
		os.WriteFile(s.path(SettingsFile), text, 0o600),
		os.Symlink(filepath.Join(builds, fmt.Sprint(s.release)), s.path("next")),
		os.Rename(s.path("next"), s.path("current"))))
}

func (s *site) ask(request controlsock.Request) cluster.Status {
	s.Helper()
	status, err := controlsock.Ask[cluster.Status](s.Context(), s.path(ControlFile), request)
	s.Must(err)
	return status
}

func (s *site) status() cluster.Status {
	return s.ask(controlsock.Request{Command: controlsock.Status})
}

func (s *site) beginReload() {
	s.Helper()
	s.deploy()
	s.ask(controlsock.Request{Command: controlsock.Reload})
}

// reload returns once the old workers have exited.
func (s *site) reload() {
	s.Helper()
	s.beginReload()
	s.awaitExits()
}

func (s *site) awaitExits() {
	s.Helper()
	s.Eventually("the old workers have exited", func() bool {
		return !slices.ContainsFunc(s.status().Workers, func(w cluster.WorkerStatus) bool { return w.State != cluster.WorkerServing })
	})
}

func (s *site) wantMoves(want cluster.Moves) {
	s.Helper()
	var got cluster.Moves
	defer func() { equal(s, "the counts", got, want) }()
	s.Eventually("the moves are counted", func() bool {
		got = *s.status().Moves
		return got == want
	})
}

func (s *site) wantNoComplaint() {
	s.Helper()
	if log := s.primary.Logged(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "a connection") {
		s.Error("the service complained")
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// eachDriver runs test on a site of its own for each.
func eachDriver(t *testing.T, settings Settings, test func(*site)) {
	t.Parallel()
	for _, driver := range []string{"epoll", "portable"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			own := settings
			own.Driver = driver
			test(start(t, own))
		})
	}
}
