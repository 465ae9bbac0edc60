//go:build linux

package proc

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

const announceHTTP = "echo 'level=INFO msg=serving protocol=http address=127.0.0.1:41234' >&2"

func lastCore(t *testing.T) int {
	t.Helper()
	cores, err := Cores()
	if err != nil {
		t.Fatal(err)
	}
	return cores[len(cores)-1]
}

func TestServerIsPinnedAndMeasured(t *testing.T) {
	core := lastCore(t)
	script := "grep Cpus_allowed_list /proc/self/status; " + announceHTTP + "; exec sleep 60"
	server, err := Start(t.Context(), core, []string{"sh", "-c", script}, []string{"http"})
	if err != nil {
		t.Fatal(err)
	}
	if port := server.Port("http"); port != 41234 {
		t.Errorf("port %d, want 41234", port)
	}
	if used, err := server.CPUTime(); err != nil || used <= 0 {
		t.Errorf("CPU time %s, error %v", used, err)
	}
	if log := server.Stop(); !strings.Contains(log, fmt.Sprintf(":\t%d\n", core)) {
		t.Errorf("not confined to CPU %d: %s", core, log)
	}
	if _, err := server.Resident(); err == nil {
		t.Error("a stopped server still reports memory")
	}
}

func TestEarlyExitIsReportedWithTheLog(t *testing.T) {
	_, err := Start(t.Context(), lastCore(t), []string{"sh", "-c", "echo bad flag >&2; exit 3"}, []string{"http"})
	if err == nil || !strings.Contains(err.Error(), "bad flag") || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("got %v", err)
	}
}

func TestCancellingEndsTheServer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server, err := Start(ctx, lastCore(t), []string{"sh", "-c", announceHTTP + "; exec sleep 60"}, []string{"http"})
	if err != nil {
		t.Fatal(err)
	}
	cancel()
	<-server.exited
	if server.cmd.ProcessState.Exited() {
		t.Errorf("the server was not killed: %s", server.cmd.ProcessState)
	}
}

func TestOnlyWholeLoopbackAnnouncementsCount(t *testing.T) {
	log := newServerLog()
	for _, piece := range []string{
		"msg=serving protocol=http address=0.0.0.0:80\nmsg=serving protocol=echo address=127.0.0.1:41",
		"235\n",
	} {
		_, _ = log.Write([]byte(piece))
	}
	if len(log.listeners) != 1 {
		t.Fatalf("found %d listeners, want 1", len(log.listeners))
	}
	if l := <-log.listeners; l.protocol != "echo" || l.address.Port() != 41235 {
		t.Errorf("got %+v", l)
	}
}
