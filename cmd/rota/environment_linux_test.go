package main

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
)

func TestVariablesSetTheDemoInBothModesAndAcrossAReload(t *testing.T) {
	for _, mode := range []string{"worker", "process"} {
		t.Run(mode, func(t *testing.T) {
			h := newHost(t)
			h = h.with("ROTA_MODE="+mode, "ROTA_WORKERS=3\r", `ROTA_MAX_BODY_BYTES="1KiB"`, "ROTA_HANG_TIMEOUT=1m",
				`ROTA_CONTROL="`+h.path("control")+`"`, "ROTA_WORKER=2", "ROTA_SERVICE_HOST=127.0.0.1")
			p := h.run("demo", "--http", anyPort, "--admin", "off")
			p.address("http")
			check := func() {
				t.Helper()
				if workers := serving(h.status("status")); len(workers) != 3 {
					t.Errorf("the workers are %v, want 3", workers)
				}
				if got := p.request(http.MethodPost, "/size", strings.Repeat("a", 1025)); got.status != http.StatusRequestEntityTooLarge {
					t.Errorf("a body over the limit got %+v", got)
				}
			}
			check()
			if mode == "process" {
				h.succeed("reload", "--wait")
				check()
			}
			p.AwaitLog(`variable=ROTA_WORKER did_you_mean=ROTA_WORKERS`)
			if n := strings.Count(p.Logged(), "unknown environment variable"); n != 1 {
				t.Errorf("there are %d warnings, want 1", n)
			}
		})
	}
}

func TestFlagWinsOverItsVariableEvenWhenZero(t *testing.T) {
	h := newHost(t).with("ROTA_WORKERS=3", "ROTA_DRAIN_DELAY=1h")
	p := h.demo("--workers", "1", "--drain-delay", "0")
	if workers := serving(h.status("status")); len(workers) != 1 {
		t.Errorf("the workers are %v, want 1", workers)
	}
	h.Must(p.Cmd.Process.Signal(syscall.SIGTERM))
	if code := p.ExitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestSenselessVariableIsNamedInBothModes(t *testing.T) {
	h := newHost(t).with("ROTA_WATERMARKS_LOW=1MiB")
	for _, mode := range []string{"worker", "process"} {
		h.wantFailure("demo --admin off --http "+anyPort+" --mode "+mode, `ROTA_WATERMARKS_LOW is "1MiB"`, "must be below High")
	}
}

func TestUnusableControlVariableIsNamed(t *testing.T) {
	h := newHost(t)
	h.with("ROTA_CONTROL="+h.path("missing/control")).wantFailure("demo --admin off --http "+anyPort, "ROTA_CONTROL", "control socket")
}
