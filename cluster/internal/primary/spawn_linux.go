package primary

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/startup"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/ipc/workerlink"
)

// stderrGrace bounds the wait for the end of a dead worker's standard error, which a child of its own may be holding.
const stderrGrace = 100 * time.Millisecond

// firstExtraFD is the descriptor that the first of a command's ExtraFiles becomes.
const firstExtraFD = 3

// systemdVariables are kept from the workers, so that systemd talks to the primary alone.
var systemdVariables = []string{"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES"}

// osProcess is a running worker, as the operating system has it.
type osProcess struct {
	cmd    *exec.Cmd
	link   *workerlink.Link
	member membership
	stderr tail
	quiet  chan struct{} // closed when nothing more will be added to that
}

// spawn starts one of size workers. If captureStderr, what it writes to standard error until it is ready is kept too.
func spawn(g *generation, channelFD, size int, captureStderr bool) (_ *osProcess, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	linkEnd := os.NewFile(uintptr(ends[1]), "link")
	defer linkEnd.Close()
	defer func() {
		if err != nil {
			unix.Close(ends[0])
		}
	}()
	channelCopy, err := driver.Dup(channelFD)
	if err != nil {
		return nil, err
	}
	channelEnd := os.NewFile(uintptr(channelCopy), "channel")
	defer channelEnd.Close()

	p := &osProcess{quiet: make(chan struct{}), cmd: g.command(size, linkEnd, channelEnd)}
	if captureStderr {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer w.Close()
		p.cmd.Stderr = w
		go p.copyStderr(r)
	} else {
		close(p.quiet)
	}
	if p.member, err = join(p.cmd); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, p.member.leave())
	}
	p.link = workerlink.Over(ends[0])
	return p, nil
}

// command starts one of size workers as the service itself was started, whatever main has changed since.
func (g *generation) command(size int, linkEnd, channelEnd *os.File) *exec.Cmd {
	cmd := &exec.Cmd{Path: g.binary.path(), Args: arguments, Stdout: stdout, Stderr: stderr}
	cmd.ExtraFiles = make([]*os.File, workerlink.BinaryFD+1-firstExtraFD)
	copy(cmd.ExtraFiles, []*os.File{linkEnd, channelEnd, stderr})
	toRestore := workerlink.Origin{Name: filepath.Base(programPath), Umask: startup.Umask, Share: strconv.Itoa(max(procs.Cores()/size, 1))}
	if cmd.Path == "" {
		cmd.Path, cmd.ExtraFiles[workerlink.BinaryFD-firstExtraFD] = descriptorPath(workerlink.BinaryFD), g.binary.File
		toRestore.ThroughFD = true
	}
	for _, entry := range startup.Environment {
		name, value, _ := strings.Cut(entry, "=")
		if name == workerlink.ProcsVariable {
			toRestore.OwnProcs = &value
		}
		if !slices.Contains(systemdVariables, name) {
			cmd.Env = append(cmd.Env, entry)
		}
	}
	cmd.Env = append(cmd.Env, toRestore.Variables()...) // of two entries, the later counts
	if g.folder != nil {
		cmd.Dir = descriptorPath(g.folder.Fd())
		if path := g.folder.path(); path != "" && startup.NamedFolder != "" {
			cmd.Env = append(cmd.Env, "PWD="+path)
		}
	}
	return cmd
}

func (p *osProcess) copyStderr(r *os.File) {
	defer close(p.quiet)
	defer r.Close()
	_, _ = io.Copy(io.MultiWriter(&p.stderr, Stderr), r) // neither writer fails
	logqueue.FlushWithin(stderrGrace, Stderr.Logger)     // so that they precede the report of its exit
}

func (p *osProcess) signal(s os.Signal) {
	_ = p.cmd.Process.Signal(s) // it may have just exited
}

// wait returns when the process has exited, and its last words have been heard.
func (p *osProcess) wait() error {
	err := p.cmd.Wait()
	p.link.Finish() // first, so that what it published precedes what the next holder of its permits does
	if left := p.member.leave(); left != nil {
		err = errors.Join(err, left)
	}
	select {
	case <-p.quiet:
	case <-time.After(stderrGrace):
	}
	return err
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-kept, 0):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(bytes.TrimSpace(t.text))
}
