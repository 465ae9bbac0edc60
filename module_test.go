package rota

import (
	"os/exec"
	"slices"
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
	if strings.Contains(goCommand(t, "list", "-deps", "./server"), "klauspost") {
		t.Error("package server links a compressor")
	}
	for _, unwanted := range []string{"prometheus", "cobra", "fasthttp", "gnet/v2\n", "netpoll", "zstd", "uber.org/zap", "\ntesting\n"} {
		if strings.Contains(linked, unwanted) {
			t.Errorf("it links %q", unwanted)
		}
	}
}

func TestOnlyProgramsThatImportPackageRedisLinkItsClient(t *testing.T) {
	const client, ours = "github.com/redis/go-redis/v9", modulePath + "redis"
	linking := 0
	for line := range strings.Lines(goCommand(t, "list", "-f", `{{.ImportPath}} {{.Name}} {{join .Deps " "}}`, "./...")) {
		fields := strings.Fields(line)
		pkg, name, deps := fields[0], fields[1], fields[2:]
		if !slices.Contains(deps, client) {
			continue
		}
		linking++
		isProgram := name == "main" || strings.HasPrefix(pkg, modulePath+"cmd/")
		if allowed := pkg == ours || isProgram && slices.Contains(deps, ours); !allowed {
			t.Errorf("%s links %s", pkg, client)
		}
	}
	if linking == 0 {
		t.Errorf("not even %s links %s", ours, client)
	}
}

func TestModuleHasNoReplacementWhichGoInstallWouldRefuse(t *testing.T) {
	if text := goCommand(t, "mod", "edit", "-print"); strings.Contains(text, "=>") {
		t.Error(text)
	}
}

// layers lists the folders from the lowest up. A package belongs to the longest folder that holds it, and
// imports only from that folder and from lower layers. docs/architecture.md draws the same.
var layers = [][]string{
	{"internal/base"},
	{"internal/wire", "internal/metrics"},
	{"internal/loop"},
	{"scheduler"},
	{"internal/driver"},
	{"internal/loopio"},
	{"semaphore", "ratelimit", "backpressure", "scheduler/looptest"},
	{"reactor"},
	{"internal/ipc", "internal/blocking", "internal/outbound"},
	{"cluster", "client"},
	{"server"},
	{"observe", "bench", "redis"},
	{"cmd", "examples"},
}

const modulePath = "github.com/rota/rota/"

func layerOf(pkg string) (folder string, height int) {
	for i, folders := range layers {
		for _, f := range folders {
			if strings.HasPrefix(pkg+"/", modulePath+f+"/") && len(f) > len(folder) {
				folder, height = f, i
			}
		}
	}
	return folder, height
}

func TestImportsPointDownward(t *testing.T) {
	const forTests = modulePath + "internal/testing/"
	helpers := []string{modulePath + "server/servertest", modulePath + "examples/internal/serve"}
	for _, system := range []string{"linux", "darwin", "windows"} {
		t.Setenv("GOOS", system)
		for line := range strings.Lines(goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
			pkg, imports, _ := strings.Cut(line, " ")
			if !strings.HasPrefix(pkg, modulePath) || strings.HasPrefix(pkg, forTests) {
				continue
			}
			folder, height := layerOf(pkg)
			if folder == "" {
				t.Errorf("%s is in no layer", pkg)
			}
			for _, imported := range strings.Fields(imports) {
				theirs, theirHeight := layerOf(imported)
				switch {
				case strings.HasPrefix(imported, forTests) && !slices.Contains(helpers, pkg):
					t.Errorf("%s imports %s, which is for tests", pkg, imported)
				case theirs != "" && theirs != folder && theirHeight >= height:
					t.Errorf("on %s, %s imports %s, which is not below it", system, pkg, imported)
				}
			}
		}
	}
}
