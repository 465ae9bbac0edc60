package startup_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	_ "github.com/rota/rota/internal/base/startup"
)

func TestItIsInitialisedBeforeAnythingThatCouldChangeTheEnvironment(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	trace, err := cmd.CombinedOutput()
	before, _, found := strings.Cut(string(trace), "init os @")
	if err != nil || !found || !strings.Contains(before, "/startup @") {
		t.Errorf("it does not precede package os (%v):\n%s", err, trace)
	}
}
