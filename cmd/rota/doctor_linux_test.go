package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

func TestDoctorNamesTheBlockedWorkerProcessAndSavesItsProfiles(t *testing.T) {
	goTool, folder := rig.Program(t, "go"), t.TempDir()
	p := startPatient(t, "", "--mode", "process", "--workers", "2", "--control", "off")
	for _, logged := range p.AwaitLogs(`"a worker is serving" worker=\d pid=(\d+)\n`, 2) {
		pid, err := strconv.Atoi(logged[1])
		must(t, err)
		defer syscall.Kill(pid, syscall.SIGKILL) //nolint:errcheck // a blocked one would outlast the primary by a whole drain
	}
	p.abandon(1, "http", rawGet("/cpu?how=block&rounds="+endless))
	p.wantVerdict("blocked loop", "GET /cpu held worker ", "demo.rehash")

	printed := start(t, "doctor", " HTTP://"+p.address("admin")+"/metrics", "-d", "1", "--profile", folder).Output()
	held := regexp.MustCompile(`held worker (\d)`).FindStringSubmatch(printed)
	commands := regexp.MustCompile(`go tool pprof -top (\S+)`).FindAllStringSubmatch(printed, -1)
	if !strings.HasPrefix(printed, "Verdict: ") || held == nil || len(commands) != 6 {
		t.Fatal(printed)
	}
	for kind, want := range map[string]string{"cpu": "demo.rehash", "heap": "inuse_space"} {
		path := regexp.MustCompile(`\S+worker-` + held[1] + `-` + kind + `\S+`).FindString(printed)
		if got := output(t, "", goTool, "tool", "pprof", "-top", path); !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

func TestDoctorNamesAStoppedWorkerProcess(t *testing.T) {
	p := startPatient(t, "", "--mode", "process", "--workers", "2", "--control", "off")
	pid := p.workerPID()
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { must(t, syscall.Kill(pid, syscall.SIGCONT)) }()
	p.wantVerdict(starvation, "got no time to answer", "being stopped")
}

func TestDoctorSurvivesAReloadAndReportsWhenInterrupted(t *testing.T) {
	p := startPatient(t, "", "--mode", "process", "--control", "off")
	old := p.workerPID()
	// A proxy shows when the doctor has looked.
	looks := make(chan struct{})
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.address("admin")})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forward.ServeHTTP(w, r)
		select {
		case looks <- struct{}{}:
		default:
		}
	}))
	t.Cleanup(proxy.Close)

	run := start(t, "doctor", proxy.URL, "-d", "2m")
	rig.Receive(t, looks)
	p.Signal(syscall.SIGHUP)
	p.awaitCleanExits([]int{old})
	rig.Receive(t, looks)
	rig.Receive(t, looks)
	run.Signal(syscall.SIGINT)
	for _, want := range []string{"Verdict: ", "interrupted", "(PID " + strconv.Itoa(old) + ") ", ") started during the watch"} {
		if code := run.ExitCode(); code != 0 || !strings.Contains(run.Output(), want) {
			t.Fatalf("exit code %d; %q is not in:\n%s", code, want, run.Output())
		}
	}
}
