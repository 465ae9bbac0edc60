package main

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// postgres is a server of the test's own, which listens only on a Unix socket.
type postgres struct {
	url     string
	process *rig.Process
}

func startPostgres(t *testing.T) *postgres {
	r := &rig.Rig{T: t}
	debians, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // Debian keeps the server's programs off the PATH
	t.Setenv("PATH", strings.Join(append([]string{os.Getenv("PATH")}, debians...), ":"))
	initdb, server := rig.Program(t, "initdb"), rig.Program(t, "postgres")

	folder := socketFolder(r)
	owner := giveAwayIfRoot(r, folder)
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, append([]string{"-D", "data"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = folder, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	const lifetime = 5 * time.Minute
	if rig.StartFor(t, command(initdb, "--username=orders", "--auth=trust", "--no-sync", "--no-locale"), lifetime).ExitCode() != 0 {
		t.Fatal("initdb failed")
	}
	p := &postgres{
		url:     "user=orders dbname=postgres port=5432 host=" + folder,
		process: rig.StartFor(t, command(server, "-k", folder, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off"), lifetime),
	}
	t.Cleanup(p.stop)
	p.process.AwaitLog("ready to accept connections")
	return p
}

// stop lets the server remove its shared memory, which killing it would not.
func (p *postgres) stop() {
	_ = p.process.Cmd.Process.Signal(syscall.SIGQUIT) // it may have stopped already
	p.process.ExitCode()
}

// socketFolder stands in for TempDir, whose name is too long for a socket and which other users cannot enter.
func socketFolder(r *rig.Rig) string {
	folder, err := os.MkdirTemp("", "orders")
	r.Must(err)
	r.Cleanup(func() { os.RemoveAll(folder) })
	return folder
}

// giveAwayIfRoot returns the folder's new owner, or nil. PostgreSQL refuses to run as root.
func giveAwayIfRoot(r *rig.Rig, folder string) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	r.Must(err)
	uid, err := strconv.Atoi(nobody.Uid)
	r.Must(err)
	gid, err := strconv.Atoi(nobody.Gid)
	r.Must(err)
	r.Must(os.Chown(folder, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
