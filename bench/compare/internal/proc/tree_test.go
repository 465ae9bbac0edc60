//go:build linux

package proc

import (
	"strings"
	"testing"
	"time"
)

func startScript(t *testing.T, script string) *Server {
	t.Helper()
	server, err := Start(t.Context(), lastCore(t), []string{"sh", "-c", script}, []string{"http"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Stop() })
	return server
}

func TestCPUTimeIncludesDescendantsLivingAndReaped(t *testing.T) {
	const spin = `until [ $(cut -d' ' -f1 /proc/$$/schedstat) -gt 60000000 ]; do i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done; done`
	t.Setenv("SPIN", spin)
	t.Setenv("ANNOUNCE", announceHTTP)
	for name, script := range map[string]string{
		"living": `sh -c "$SPIN; $ANNOUNCE; exec sleep 60" & wait`,
		"reaped": `sh -c "$SPIN"; eval "$ANNOUNCE"; exec sleep 60`,
	} {
		if used, err := startScript(t, script).CPUTime(); err != nil || used < 40*time.Millisecond {
			t.Errorf("%s: CPU time %s, error %v", name, used, err)
		}
	}
}

func TestWorkersAreMeasuredAndStopped(t *testing.T) {
	server := startScript(t, "sleep 60 & sleep 60 & "+announceHTTP+"; wait")
	members, err := server.tree()
	if err != nil || len(members) != 3 {
		t.Fatalf("found %v, error %v", members, err)
	}
	own, _ := rollup(residentLine)(members[0])
	if all, err := server.Resident(); err != nil || all <= own {
		t.Errorf("%d bytes in all, %d in the first process, error %v", all, own, err)
	}
	if server.KillWorker(members[0].pid) == nil {
		t.Error("the first process passed for a worker")
	}
	start := time.Now()
	if server.Stop(); time.Since(start) >= server.cmd.WaitDelay {
		t.Error("a worker outlived the server, holding its log open")
	}
}

func TestAWorkerOnAnotherCoreIsNoticed(t *testing.T) {
	cores, err := Cores()
	if err != nil || len(cores) < 2 {
		t.Skip("two cores are needed")
	}
	server := startScript(t, "sleep 60 & "+announceHTTP+"; wait")
	if err := server.CheckPinned(lastCore(t)); err != nil {
		t.Fatal(err)
	}
	members, err := server.tree()
	if err != nil {
		t.Fatal(err)
	}
	if err := pin(members[1].pid, cores[0]); err != nil {
		t.Fatal(err)
	}
	if server.CheckPinned(lastCore(t)) == nil {
		t.Error("it went unnoticed")
	}
}

func TestFileLimitIsHard(t *testing.T) {
	command := WithFileLimit(77, []string{"sh", "-c", "ulimit -Hn; " + announceHTTP + "; exec sleep 60"})
	server, err := Start(t.Context(), lastCore(t), command, []string{"http"})
	if err != nil {
		t.Fatal(err)
	}
	if log := server.Stop(); !strings.HasPrefix(log, "77\n") {
		t.Errorf("logged %q", log)
	}
}
