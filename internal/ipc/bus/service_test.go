//go:build linux

package bus_test

// The tests' side of the program: starting it, and talking to it.

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
)

type service struct {
	*rig.Rig
	process          *rig.Process
	dir              string
	workers, console net.Addr
}

func inBothModes(t *testing.T, test func(*service)) {
	for _, mode := range []cluster.Mode{cluster.WorkerMode, cluster.ProcessMode} {
		t.Run(string(mode), func(t *testing.T) { test(start(t, mode)) })
	}
}

func launch(t *testing.T, mode cluster.Mode, secondName string) *service {
	dir, err := os.MkdirTemp("", "bus") // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	cmd := exec.Command(rig.Self(t))
	cmd.Env = []string{
		"ROTA_MODE=" + string(mode), "ROTA_CONTROL=" + filepath.Join(dir, "control"),
		dirVariable + "=" + dir, nameVariable + "=" + secondName,
	}
	return &service{Rig: &rig.Rig{T: t}, process: rig.Start(t, cmd), dir: dir}
}

func start(t *testing.T, mode cluster.Mode) *service {
	s := launch(t, mode, "second")
	t.Cleanup(func() { // a kill would leave orphans
		_ = s.process.Cmd.Process.Signal(syscall.SIGTERM) // the test may have ended it
		s.process.ExitCode()
	})
	addresses := s.process.AwaitLog(`listening on (\S+) (\S+)\n`)
	s.workers = net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addresses[1]))
	s.console = net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addresses[2]))
	return s
}

// gate holds those who come to it. The function awaits the next one, and returns what lets it go.
func (s *service) gate(name string) (arrival func() (release func())) {
	ln, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(s.dir, name)})
	s.Must(err)
	s.Cleanup(func() { ln.Close() })
	s.Must(ln.SetDeadline(time.Now().Add(rig.Patience)))
	return func() func() {
		s.Helper()
		held, err := ln.Accept()
		s.Must(err)
		release := func() { held.Close() }
		s.Cleanup(release)
		return release
	}
}

// client is a connection to one loop of the program.
type client struct {
	rig.Client
	s         *service
	name      string // its worker's ID and PID
	lines     *bufio.Reader
	published []string // what came while it waited for a result
}

func (s *service) connect(to net.Addr, id int) (c *client) {
	s.Helper()
	s.Eventually(fmt.Sprint("a connection reaches worker ", id), func() bool {
		if c != nil {
			c.Close()
		}
		c = &client{Client: s.Dial(to), s: s}
		c.lines = bufio.NewReader(c)
		c.name = c.ask("who")
		return strings.HasPrefix(c.name, fmt.Sprint(id, "@"))
	})
	return c
}

func (s *service) worker(id int) *client { return s.connect(s.workers, id) }

// primary's commands use the Blocking forms.
func (s *service) primary() *client { return s.connect(s.console, 0) }

func (c *client) signal(signal syscall.Signal) {
	_, text, _ := strings.Cut(c.name, "@")
	pid, err := strconv.Atoi(text)
	c.s.Must(err)
	c.s.Must(syscall.Kill(pid, signal))
}

// stick blocks c's loop.
func (c *client) stick() (release func()) {
	arrival := c.s.gate("loop")
	c.tell("stick")
	open := arrival()
	return func() {
		open()
		c.expectResult("ok")
	}
}

func (c *client) tell(command string) {
	c.s.Helper()
	_, err := fmt.Fprintln(c, command)
	c.s.Must(err)
}

func (c *client) line() string {
	c.s.Helper()
	line, err := c.lines.ReadString('\n')
	c.s.Must(err)
	return strings.TrimSuffix(line, "\n")
}

func (c *client) result() string {
	c.s.Helper()
	for {
		line := c.line()
		if result, ok := strings.CutPrefix(line, "= "); ok {
			return result
		}
		c.published = append(c.published, line)
	}
}

func (c *client) ask(command string) string {
	c.s.Helper()
	c.tell(command)
	return c.result()
}

func (c *client) expectResult(want string) {
	c.s.Helper()
	if got := c.result(); got != want {
		c.s.Fatalf("the result at %s is %.200q, want %q", c.name, got, want)
	}
}

func (c *client) expect(command, want string) {
	c.s.Helper()
	c.tell(command)
	c.expectResult(want)
}

func (c *client) retry(command, want string) {
	c.s.Helper()
	c.s.Eventually(fmt.Sprintf("%.40q gives %q", command, want), func() bool { return c.ask(command) == want })
}

// message returns the next one that was published to it.
func (c *client) message() (text string) {
	c.s.Helper()
	if len(c.published) == 0 {
		return c.line()
	}
	text, c.published = c.published[0], c.published[1:]
	return text
}

func (c *client) expectMessage(want string) {
	c.s.Helper()
	if got := c.message(); got != want {
		c.s.Fatalf("%s got the message %.40q, want %.40q", c.name, got, want)
	}
}
