package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
)

func TestStatusShowsEachWorkerAsATableOrAsJSON(t *testing.T) {
	h := newHost(t)
	p := h.demo()
	for range 3 {
		p.beginUpload()
	}
	var status cluster.Status
	h.Eventually("the connections are counted", func() bool {
		status = h.status("status")
		return status.Workers[0].Connections+status.Workers[1].Connections == 3
	})
	want := fmt.Sprintf("^PID %d, process mode\nWORKER +PID +STATE +GENERATION +CONNECTIONS +LAG +MEMORY +RESTARTS\n", p.pid())
	for id, w := range status.Workers {
		want += fmt.Sprintf(`%d +%d +serving +1 +%d +[\d.]+ms +[1-9][\d.]+MiB +0\n`, id, w.PID, w.Connections)
	}
	if got := h.succeed("status"); !regexp.MustCompile(want + "$").MatchString(got) {
		t.Errorf("got\n%s", got)
	}

	var raw struct{ Workers []map[string]any }
	h.Must(json.Unmarshal([]byte(h.succeed("status", "--json")), &raw))
	if got := strings.Join(slices.Sorted(maps.Keys(raw.Workers[0])), " "); got != "connections generation id lag_ns memory_bytes pid restarts state" {
		t.Errorf("scripts would find the fields %s", got)
	}
}

func TestScaleAddsAndRemovesWorkersAndKeepsTheRest(t *testing.T) {
	h := newHost(t)
	p := h.demo("--workers", "1")
	first, three := p.workerPID(), serving(h.status("scale", " 03"))
	if len(three) != 3 || three[0] != first {
		t.Fatalf("got %v after %d", three, first)
	}
	h.Eventually("the last one serves", func() bool { return p.workerPID() == three[2] })
	for range 2 { // the second time, there is nothing to do
		if got := serving(h.status("scale", "2")); !slices.Equal(got, three[:2]) {
			t.Errorf("got %v after %v", got, three)
		}
	}
	p.awaitCleanExits(three[2:])
}

func TestControlCommandsRefuseBadArgumentsAndChangeNothing(t *testing.T) {
	h := newHost(t)
	h.demo("--workers", "1")
	before := serving(h.status("status"))
	for command, want := range map[string]string{
		"scale":        "write the number of workers",
		"scale many":   "write the number of workers",
		"scale 1 2":    "write the number of workers",
		"scale -- -1":  "write the number of workers",
		"scale -1":     "see 'rota scale --help'",
		"scale +1":     "write the number of workers",
		"scale 0":      "there must be from 1 to",
		"scale 100000": "there must be from 1 to",
		"reload now":   `"now"`,
		"status --pid": "needs an argument",

		"reload --pid me":                           "write a whole number",
		"reload --pid 0":                            "--pid",
		"reload --control=":                         "--control",
		"reload --pid 1 --control " + h.path("any"): "[control pid]",
		"reload --control " + h.path("absent"):      "no service answers",
	} {
		h.wantFailure(command, want)
	}
	if after := serving(h.status("status")); !slices.Equal(after, before) {
		t.Errorf("the workers went from %v to %v", before, after)
	}
}

func TestCommandFindsTheOnlyServiceAndAsksWhichOfSeveral(t *testing.T) {
	h := newHost(t)
	wantPID := func(from *host, p *process, args ...string) {
		t.Helper()
		if got := from.status(append(args, "status")...).PID; got != p.pid() {
			t.Errorf("%q reached %d, want %d", args, got, p.pid())
		}
	}
	h.demo("--workers", "1", "--control", "OFF")
	h.with("ROTA_CONTROL=false").demo("--workers", "1")
	h.wantFailure("status --control false", "false") // it was not taken for a path
	h.wantFailure("status", "no service in process mode", h.folder)

	first := h.demo("--workers", "1")
	wantPID(h, first)
	second := h.with("XDG_RUNTIME_DIR=").demo("--workers", "1") // as a service without a session
	h.wantFailure("reload", "several services", strconv.Itoa(first.pid()), strconv.Itoa(second.pid()))
	wantPID(h, second, fmt.Sprint("--pid=", second.pid()))
	h.wantFailure(fmt.Sprint("status --pid ", os.Getpid()), fmt.Sprint(os.Getpid(), ".sock"))

	named := h.with("ROTA_CONTROL=" + h.path("named"))
	third := named.demo("--workers", "1")
	wantPID(named, third)
	wantPID(h, third, "--control="+h.path("named"))
	wantPID(named, first, fmt.Sprint("--pid=", first.pid()))

	second.Signal(syscall.SIGKILL) // which leaves its socket
	second.ExitCode()
	wantPID(h, first)
}

func TestControlSocketIsPrivateAndOutlivesNoCleanExit(t *testing.T) {
	h := newHost(t)
	path := h.path("control")
	killed := h.demo("--workers", "1", "--control", path)
	h.wantFailure("demo --http "+anyPort+" --admin off --mode process --workers 1 --control "+path, "control socket", "already in use")
	if got := h.status("status", "--control", path).PID; got != killed.pid() {
		t.Errorf("a second service took the socket: %d", got)
	}
	killed.Signal(syscall.SIGKILL)
	killed.ExitCode()
	h.wantFailure("status --control "+path, "no service answers")

	p := h.demo("--workers", "1", "--control", path)
	if info, err := os.Stat(path); err != nil || info.Mode() != fs.ModeSocket|0o600 || h.status("status", "--control", path).PID != p.pid() {
		t.Errorf("got %v, %v", info, err)
	}
	p.drain(syscall.SIGTERM)
	p.expectCleanExit()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket's file is left: %v", err)
	}
}

func TestControlSocketDoesNotReplaceAFile(t *testing.T) {
	h := newHost(t)
	h.Must(os.WriteFile(h.path("notes"), []byte("kept"), 0o600))
	h.wantFailure("demo --http "+anyPort+" --admin off --control "+h.path("notes"), "control socket", h.path("notes"))
	if got, err := os.ReadFile(h.path("notes")); string(got) != "kept" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnotherUserCannotControlAService(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can be another user")
	}
	const nobody = 65534
	h := newHost(t)
	h.installSelf()
	h.Must(errors.Join(os.Chmod(h.folder, 0o755), os.Chmod(h.binary, 0o755)))
	path := h.path("control")
	old := h.demo("--workers", "1", "--control", path).workerPID()
	for _, want := range []string{"permission denied", "only the service's own user"} {
		cmd := exec.Command(h.binary, "reload", "--control", path)
		cmd.Env, cmd.Dir = append([]string{asMain + "=1"}, h.env...), h.folder
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if p := rig.Start(t, cmd); p.ExitCode() != 1 || !strings.Contains(p.Logged(), want) {
			t.Errorf("want %q", want)
		}
		h.Must(os.Chmod(path, 0o666)) // the second guard must hold alone
	}
	if got := serving(h.status("status", "--control", path)); !slices.Equal(got, []int{old}) {
		t.Errorf("the workers went from %d to %v", old, got)
	}
}

func TestWorkerModeHasAStatusAndSaysThatTheRestNeedsProcessMode(t *testing.T) {
	h := newHost(t)
	h.demo("--mode", "worker")
	h.wantFailure("reload", "no service in process mode")
	h = h.with("ROTA_CONTROL=" + h.path("control"))
	p := h.demo("--mode", "worker")
	h.wantFailure("reload", "a reload needs process mode", "ROTA_MODE=process")
	h.wantFailure("scale 3", "scaling needs process mode")
	if status := h.status("status"); status.Mode != cluster.WorkerMode || !slices.Equal(serving(status), []int{p.pid(), p.pid()}) {
		t.Errorf("got %+v", status)
	}
}
