package main

import (
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestModeComesFromTheFlagOrElseTheEnvironmentAsPeopleTypeIt(t *testing.T) {
	h := newHost(t)
	for _, c := range []struct {
		variable, flag, policy string
		processes              bool
	}{
		{"", "", "", false},
		{"", " Process ", "Least_Connections", true},
		{"PROCESSES", "", "source hash", true},
		{"process", "Workers", "RoundRobin", false},
	} {
		p := h.with("ROTA_MODE="+c.variable).demo("--workers", "1", "--mode", c.flag, "--policy", c.policy)
		if apart := p.workerPID() != p.pid(); apart != c.processes {
			t.Errorf("%+v: the worker is a process: %v", c, apart)
		}
	}
}

func TestMistakeInModePolicyOrAdminIsNamed(t *testing.T) {
	h := newHost(t)
	taken, err := net.Listen("tcp", anyPort)
	h.Must(err)
	defer taken.Close()
	const demo = "demo --http " + anyPort + " --admin off --workers 1 "
	h.wantFailure(demo+"--mode threads", `unknown mode "threads": write worker or process`)
	h.with("ROTA_MODE=cluster").wantFailure(demo, `unknown ROTA_MODE "cluster"`)
	h.wantFailure(demo+"--mode process --policy random", `unknown policy "random": write round-robin`)
	h.wantFailure(demo+"--mode process --driver uring", `unknown driver "uring"`)
	h.wantFailure(demo+"--mode process --http "+taken.Addr().String(), taken.Addr().String(), "already in use")
	h.wantFailure(demo+"--admin localhost", `"--admin" flag`, "write host:port")
	for _, mode := range []string{"worker", "process"} {
		h.wantFailure(demo+"--mode "+mode+" --admin "+taken.Addr().String(), "--admin: ", "already in use")
	}
}

func TestAdminOffServesNothing(t *testing.T) {
	p := newHost(t).demo("--workers", "1", "--admin", " Off ")
	p.drain(syscall.SIGTERM)
	if p.expectCleanExit(); strings.Contains(p.Logged(), "admin") {
		t.Error("it has an admin listener")
	}
}

func TestAdminFailsReadinessWhileTheDrainDelayServesOn(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"worker", "process"} {
		t.Run(mode, func(t *testing.T) {
			h := newHost(t)
			p := h.demo("--mode", mode, "--drain-delay", "1h")
			if ready, live := p.probe("/readyz"), p.probe("/livez"); ready != http.StatusOK || live != http.StatusOK {
				t.Fatalf("got %d and %d", ready, live)
			}
			clients := h.startLoad(p.address("http"))
			p.drain(syscall.SIGTERM)
			h.Eventually("readiness fails", func() bool { return p.probe("/readyz") == http.StatusServiceUnavailable })
			if clients.awaitProgress(); p.probe("/livez") != http.StatusOK {
				t.Error("liveness fails")
			}
		})
	}
}

func TestAdminFailsLivenessWhileALoopIsStuckAndRecovers(t *testing.T) {
	h := newHost(t)
	p := h.demo("--mode", "worker", "--workers", "1", "--hang-timeout", "50ms")
	answered := make(chan error, 1)
	// Nothing can end a block, so it is made longer until one is seen.
	for rounds, failed := 500_000, false; !failed; rounds *= 2 {
		url := p.url("/cpu?how=block&rounds=" + strconv.Itoa(rounds))
		go func() {
			response, err := client.Get(url)
			if err == nil {
				response.Body.Close()
			}
			answered <- err
		}()
		h.Eventually("liveness fails, or the block ends", func() bool {
			failed = p.probe("/livez") == http.StatusServiceUnavailable
			return failed || len(answered) > 0
		})
		h.Must(<-answered)
	}
	h.Eventually("liveness recovers", func() bool { return p.probe("/livez") == http.StatusOK })
}
