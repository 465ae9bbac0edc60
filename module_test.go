package rota

import (
	"os/exec"
	"strings"
	"testing"
)

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", args[0], err)
	}
	return string(out)
}

func TestServerLinksNoMetricsCommandLineOrPeer(t *testing.T) {
	linked := goCommand(t, "list", "-deps", "./server", "./server/websocket")
	for _, unwanted := range []string{"prometheus", "cobra", "fasthttp", "gnet/v2\n", "netpoll", "uber.org/zap", "\ntesting\n"} {
		if strings.Contains(linked, unwanted) {
			t.Errorf("it links %q", unwanted)
		}
	}
}

func TestModuleHasNoReplacementWhichGoInstallWouldRefuse(t *testing.T) {
	if text := goCommand(t, "mod", "edit", "-print"); strings.Contains(text, "=>") {
		t.Error(text)
	}
}
