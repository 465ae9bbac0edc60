package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// installScript makes the next release a script that runs this binary. before is a command, and flags override the demo's.
func (h *host) installScript(before, flags string) {
	h.install(fmt.Appendf(nil, "#!/bin/sh\n%s\nexec '%s' \"$@\" %s\n", before, rig.Self(h), flags), 0o755)
}

// occupy sends requests that hold a permit for good, and returns when so many of them have been refused.
func (p *process) occupy(requests, refusals int) {
	p.t.Helper()
	refused := make(chan struct{}, requests)
	for i := range requests {
		conn := p.dial("http")
		must(p.t, conn.SetLinger(0)) // a reset at the end of the test ends its handler, or its worker would drain for long
		send(p.t, conn, "GET "+[]string{"", "/std"}[i%2]+"/limited?ms=3600000 HTTP/1.0\r\n\r\n")
		go func() {
			if reply, _ := io.ReadAll(conn); strings.Contains(string(reply), " 429 ") {
				refused <- struct{}{}
			}
		}()
	}
	for range refusals {
		rig.Receive(p.t, refused)
	}
}

// permitsInUse adds up what the workers report.
func (p *process) permitsInUse() (sum int) {
	p.t.Helper()
	response, err := client.Get("http://" + p.address("admin") + "/metrics")
	must(p.t, err)
	defer response.Body.Close()
	for line := range strings.Lines(readAll(p.t, response.Body)) {
		if _, value, ok := strings.Cut(line, `,semaphore="limited"} `); ok && strings.HasPrefix(line, "rota_semaphore_in_use") {
			var n int
			_, err := fmt.Sscan(value, &n)
			must(p.t, err)
			sum += n
		}
	}
	return sum
}

func TestLimitHoldsForTheServiceThroughKillsAndReloads(t *testing.T) {
	h := newHost(t)
	h.installSelf()
	p := h.demo("--workers", "3", "--limit", "4", "--queue", "0", "--drain-timeout", "2m")
	wantInUse := func(n int) { h.Eventually(fmt.Sprint(n, " are in use"), func() bool { return p.permitsInUse() == n }) }
	p.occupy(12, 8)
	wantInUse(4)
	for _, pid := range serving(h.status("status")) {
		h.Must(syscall.Kill(pid, syscall.SIGKILL))
		p.AwaitLog(fmt.Sprintf(`"a worker exited" worker=\d+ pid=%d\b`, pid))
	}
	h.Eventually("all are replaced", func() bool { return len(serving(h.status("status"))) == 3 })
	p.occupy(12, 8)
	wantInUse(4)

	h.succeed("reload")
	p.occupy(6, 6) // the old workers still hold theirs
	h.installScript("", "--limit 7")
	h.succeed("reload")
	p.occupy(9, 6)
	wantInUse(7)
}

func TestPermitGoesToAWaiterInAnotherProcess(t *testing.T) {
	p := newHost(t).demo("--workers", "3", "--limit", "1", "--queue-timeout", "1h")
	var waiters []net.Conn
	for range 30 {
		waiters = append(waiters, p.dial("http"))
		send(t, waiters[len(waiters)-1], "GET /limited?ms=2 HTTP/1.0\r\n\r\n")
	}
	for _, conn := range waiters {
		if got := readAll(t, conn); !strings.HasSuffix(got, "ok") {
			t.Errorf("got %q", got)
		}
	}
}

func TestRateHoldsForTheServiceAndThroughAReload(t *testing.T) {
	h := newHost(t)
	p := h.demo("--workers", "3", "--rate", "1")
	served, began := 0, time.Now()
	for i := range 24 {
		if i == 12 {
			h.succeed("reload")
		}
		got := p.get([]string{"/rated", "/std/rated"}[i%2])
		if got.body == "ok" {
			served++
		} else if got.status != http.StatusTooManyRequests || got.header.Get("Retry-After") != "1" {
			t.Errorf("got %+v", got)
		}
	}
	if took := time.Since(began); served == 0 || served > 1+int(took.Seconds()) {
		t.Errorf("%d were served in %v", served, took)
	}
}

func TestWorkerThatIsOfferedNoSharedMemoryServesAndSaysSo(t *testing.T) {
	h := newHost(t)
	h.installSelf()
	p := h.demo("--limit", "1", "--queue", "0")
	h.installScript("unset ROTA_SHARED_MEMBER; exec 6<&-", "")
	h.succeed("reload")
	p.AwaitLogs(`level=WARN msg="rates and shared semaphores count in each process apart .*offers no shared memory`, 2)
	p.occupy(8, 6)
	h.Eventually("each worker has a permit in use", func() bool { return p.permitsInUse() == 2 })
	for _, path := range []string{"/rated", "/adaptive", "/std/adaptive"} {
		if got := p.get(path); got.body != "ok" {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}
