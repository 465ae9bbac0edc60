package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// actAsInit is the program's part as PID 1: it gives its namespace a /proc, and leaves orphans.
func actAsInit() error {
	if os.Getpid() != 1 {
		return nil
	}
	if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	go func() {
		for range 2 { // the second dies while the reaper is asleep
			orphan, err := exec.Command("/bin/sh", "-c", "sleep 0.05 & printf $!; exit 7").Output()
			say("a child ended with %v", err)
			for syscall.Access("/proc/"+string(orphan), 0) == nil {
				time.Sleep(10 * time.Millisecond)
			}
			say("an orphan was reaped")
		}
	}()
	return nil
}

func TestAsPID1ItReapsOrphansKeepsExitStatusesAndStops(t *testing.T) {
	t.Parallel()
	// With Unshareflags, package exec makes the mounts private.
	contained := &syscall.SysProcAttr{Setpgid: true, Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	probe := exec.Command("mount", "-t", "proc", "proc", "/proc")
	if probe.SysProcAttr = contained; probe.Run() != nil {
		t.Skip("this user may not make a PID namespace with its own /proc")
	}
	for _, mode := range []string{"process", "worker"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newService(alone(t), scenario{Workers: 1}).setFault(crashWhenAsked)
			s.command.SysProcAttr, s.command.Env = contained, append(s.command.Env, modeVariable+"="+mode)
			if s.start().setFault(""); mode == "process" {
				victim := s.workers()[0].PID
				s.call().expectTurnedAway()
				expectValue(t, "the worker's end", s.awaitEvent(EventExited, victim), "exit status 4")
				s.r.Must(s.reload())
				s.call().finish()
			}
			s.AwaitLogs("an orphan was reaped", 2)
			s.AwaitLogs("a child ended with exit status 7", 2)
			s.Signal(syscall.SIGTERM)
			s.expectExit(0)
		})
	}
}

// manager stands in for systemd.
type manager struct {
	*service
	socket *net.UnixConn
}

func underManager(t *testing.T, mode string, sc scenario) manager {
	s := newService(alone(t), sc)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: s.path("notify")})
	s.r.Must(err)
	t.Cleanup(func() { socket.Close() })
	raw, err := socket.SyscallConn()
	s.r.Must(err)
	s.r.Must(raw.Control(func(fd uintptr) { s.r.Must(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_PASSCRED, 1)) }))
	s.command.Env = append(s.command.Env, modeVariable+"="+mode, "NOTIFY_SOCKET="+s.path("notify"), "WATCHDOG_USEC=150000", "WATCHDOG_PID=")
	return manager{s.start(), socket}
}

const watchdog = "WATCHDOG=1"

// next returns a notification, which must be the main process's.
func (m manager) next(within time.Duration) (string, error) {
	m.r.Helper()
	text, control := make([]byte, 256), make([]byte, 256)
	m.r.Must(m.socket.SetReadDeadline(time.Now().Add(within)))
	n, controlSize, _, _, err := m.socket.ReadMsgUnix(text, control)
	if err != nil {
		return "", err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlSize])
	m.r.Must(err)
	sender, err := syscall.ParseUnixCredentials(&messages[0])
	m.r.Must(err)
	expectValue(m.r, "the sender", int(sender.Pid), m.pid())
	return string(text[:n]), nil
}

// expect passes over the watchdog's, unless that is what it wants.
func (m manager) expect(pattern string) {
	m.r.Helper()
	for {
		state, err := m.next(rig.Patience)
		if m.r.Must(err); regexp.MustCompile("^" + pattern + "$").MatchString(state) {
			return
		} else if state != watchdog {
			m.r.Fatalf("systemd was told %q, want %q", state, pattern)
		}
	}
}

func TestSystemdHearsFromThePrimaryAlone(t *testing.T) {
	t.Parallel()
	m := underManager(t, "process", scenario{Workers: 2})
	m.expect("READY=1")
	m.expect(watchdog)
	expectValue(t, "a worker's socket", m.identify(0).NotifySocket, "")
	for _, fault := range []string{"", crashAtOnce} { // a reload that fails must end as well
		m.setFault(fault).Signal(syscall.SIGHUP)
		m.expect(`RELOADING=1\nMONOTONIC_USEC=[1-9]\d+\n?`)
		m.expect("READY=1")
	}
	m.Signal(syscall.SIGTERM)
	m.expect("STOPPING=1")
	m.expectExit(0)
}

func TestSystemdsWatchdogStarvesWhileALoopIsStuck(t *testing.T) {
	t.Parallel()
	m := underManager(t, "worker", scenario{Workers: 2, HangTimeout: 200 * time.Millisecond})
	m.expect("READY=1")
	m.expect(watchdog)
	c, who := m.spin()
	expectValue(t, "the role", who.Role, "standalone")
	m.r.Eventually("it starves", func() bool {
		_, err := m.next(300 * time.Millisecond)
		return errors.Is(err, os.ErrDeadlineExceeded) && strings.Contains(m.Logged(), "has been stuck")
	})
	m.write("enough", nil)
	c.finish()
	m.expect(watchdog)
	expectMention(t, m.reload(), "needs process mode")
	m.Signal(syscall.SIGTERM)
	m.expect("STOPPING=1")
	m.expectExit(0)
}
