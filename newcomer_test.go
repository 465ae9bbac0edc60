package rota

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

// publish returns a module proxy's folder, which has the working tree as the only release.
func publish(r *rig.Rig) string {
	const version = "v0.0.1"
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	r.Must(fs.WalkDir(os.DirFS("."), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if _, err := os.Stat(path + "/go.mod"); err == nil || entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		content, readErr := os.ReadFile(path)
		file, err := archive.CreateHeader(&zip.FileHeader{Name: module + "@" + version + "/" + path})
		if err == nil {
			_, err = file.Write(content)
		}
		return errors.Join(readErr, err)
	}))
	r.Must(archive.Close())
	proxy := r.TempDir()
	versions := filepath.Join(proxy, module, "@v")
	r.Must(os.MkdirAll(versions, 0o700))
	for name, content := range map[string]string{
		"list": version, version + ".info": `{"Version":"` + version + `"}`, version + ".mod": read(r.T, "go.mod"), version + ".zip": packed.String(),
	} {
		r.Must(os.WriteFile(filepath.Join(versions, name), []byte(content), 0o600))
	}
	return proxy
}

// newcomersEnv has an empty module cache. Rota comes from the working tree and its dependencies
// from this machine's cache, both as from a proxy, so that go.sum is checked as it is for a user.
func newcomersEnv(r *rig.Rig) []string {
	if out, err := exec.CommandContext(r.Context(), "go", "mod", "download").CombinedOutput(); err != nil {
		r.Skipf("the dependencies are not in the module cache, and cannot be fetched: %s", out)
	}
	asURL := func(folder string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(folder), "/") }
	cache := filepath.Join(strings.TrimSpace(goCommand(r.T, "env", "GOMODCACHE")), "cache", "download")
	return append(os.Environ(), "GOPROXY="+asURL(publish(r))+","+asURL(cache), "GOMODCACHE="+r.TempDir(),
		"GONOPROXY=none", "GOSUMDB=off", "GOTOOLCHAIN=local", "GOWORK=off",
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false") // with -trimpath, the next run finds it all in the build cache
}

func TestFirstStepsWorkAsWrittenInAnEmptyModule(t *testing.T) {
	env := newcomersEnv(&rig.Rig{T: t})
	for page, reply := range map[string]string{"README.md": "hello world", "docs/getting-started.md": `{"hello":"world"}`} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			r, folder := &rig.Rig{T: t}, t.TempDir()
			run := func(line string) {
				words := strings.Fields(line)
				cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
				cmd.Dir, cmd.Env = folder, env
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", line, err, out)
				}
			}
			run("go mod init example.com/hello")
			_, steps, _ := strings.Cut(read(t, page), "module of your own")
			steps, _, _ = strings.Cut(steps, "\n## ") // later sections need more than Go
			source, path := filepath.Join(folder, "main.go"), ""
			for _, block := range regexp.MustCompile("(?s)```(sh|go)\n(.*?)```").FindAllStringSubmatch(steps, -1) {
				if block[1] == "go" {
					r.Must(os.WriteFile(source, []byte(block[2]), 0o600))
					continue
				}
				for line := range strings.Lines(block[2]) {
					line, _, _ = strings.Cut(line, "#")
					line = strings.TrimSpace(line)
					switch {
					case line == "go run .": // which would take port 8080
						run("go build")
					case strings.HasPrefix(line, "go install "): // this fetches and loads it all; other tests compile it
						run(strings.Replace(line, "install", "install -n", 1))
					case strings.HasPrefix(line, "curl localhost:8080/"):
						path = strings.TrimPrefix(line, "curl localhost:8080")
					default:
						run(line)
					}
				}
			}
			_, err := exec.LookPath(filepath.Join(folder, "hello"))
			r.Must(err)

			r.Must(os.WriteFile(source, []byte(strings.Replace(read(t, source), `":8080"`, `"unix:socket"`, 1)), 0o600))
			run("go build")
			if got := askProgram(r, filepath.Join(folder, "hello"), path); got != reply {
				t.Errorf("%s answered %q, want %q", path, got, reply)
			}
		})
	}
}

// askProgram starts a server that listens on "unix:socket", and returns its reply.
func askProgram(r *rig.Rig, program, path string) string {
	folder, err := os.MkdirTemp("", "rota") // a test's own has too long a name for a socket
	r.Must(err)
	r.Cleanup(func() { os.RemoveAll(folder) })
	cmd := exec.Command(program)
	cmd.Dir = folder
	rig.Start(r, cmd)
	var conn net.Conn
	r.Eventually("the server listens", func() bool {
		conn, err = net.Dial("unix", filepath.Join(folder, "socket"))
		return err == nil
	})
	defer conn.Close()
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}}
	response, err := client.Get("http://localhost" + path)
	r.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.Must(err)
	return strings.TrimSpace(string(body))
}
