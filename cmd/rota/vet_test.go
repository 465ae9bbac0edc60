package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// hiddenStore has a type that the compiler leaves out of the export data, which is all that go vet shows of an import.
const hiddenStore = "type Store interface{ Get() }\ntype store struct{}\nfunc (store) Get() { Wait(nil) }\n"

// vetModule writes a module with one file. It imports a stand-in for Rota's scheduler, which keeps these tests quick.
func vetModule(t *testing.T, source string) string {
	t.Helper()
	const rota = "github.com/rota/rota"
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":                 "module app\ngo 1.26\nrequire " + rota + " v0.0.0\nreplace " + rota + " => ./rota\n",
		"app.go":                 "package app\nimport (\"app/lib\"; \"" + rota + "/scheduler\")\n" + source,
		"lib/lib.go":             "package lib\nfunc Wait(c chan int) { <-c }\n" + hiddenStore,
		"rota/go.mod":            "module " + rota + "\ngo 1.26\n",
		"rota/scheduler/task.go": "package scheduler\ntype Task struct{}\n",
	} {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return dir
}

func TestVetCommand(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	const (
		blocks  = "func Job(*scheduler.Task) { lib.Wait(nil) }"
		clean   = "func Job(*scheduler.Task) { go lib.Wait(nil) }"
		finding = "app.go:3:29: lib.Wait -> a channel receive blocks the loop: await"
	)
	direct, throughGo := []string{self, "vet", "./..."}, []string{"go", "vet", "-vettool=" + self, "./..."}
	for name, c := range map[string]struct {
		command []string
		source  string
		want    string // in the output of a failure; "" for a silent success
	}{
		"finding":           {direct, blocks, finding},
		"no pattern":        {direct[:2], blocks, finding},
		"clean":             {direct, clean, ""},
		"go vet finding":    {throughGo, blocks, finding},
		"go vet clean":      {throughGo, clean, ""},
		"go vet interface":  {throughGo, "func Job(_ *scheduler.Task, s lib.Store) { s.Get() }", "lib.store.Get -> lib.Wait"},
		"type error":        {direct, clean + "\nvar x int = missing", "cannot check code that does not compile"},
		"syntax error":      {direct, clean + "\nfunc {", "app.go:4"},
		"missing directory": {[]string{self, "vet", "./nowhere"}, clean, "nowhere"},
		"no match":          {[]string{self, "vet", "app/nothing/..."}, clean, "no packages match app/nothing/..."},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), c.command[0], c.command[1:]...)
			cmd.Dir = vetModule(t, c.source)
			cmd.Env = append(os.Environ(), asMain+"=1", "GOWORK=off", "GOPROXY=off")
			out, err := cmd.CombinedOutput()
			if failed := err != nil; failed != (c.want != "") || !strings.Contains(string(out), c.want) || !failed && len(out) > 0 {
				t.Errorf("got %v and this output, want %q:\n%s", err, c.want, out)
			}
		})
	}
}
