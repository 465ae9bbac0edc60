//go:build linux

package proc

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const startTimeout = 10 * time.Second

// Server is a running child process with listeners on loopback.
type Server struct {
	cmd       *exec.Cmd
	log       *serverLog
	addresses map[string]netip.AddrPort
	exited    chan struct{} // Closed once the child is reaped and its log is complete.
}

// Start runs the command on one core and waits until it has announced a
// listener for each protocol. Cancelling ctx kills the server, then or later;
// after a successful Start the caller must still call Stop.
func Start(ctx context.Context, core int, command, protocols []string) (*Server, error) {
	s := &Server{
		cmd:       exec.CommandContext(ctx, command[0], command[1:]...),
		log:       newServerLog(),
		addresses: make(map[string]netip.AddrPort),
		exited:    make(chan struct{}),
	}
	s.cmd.Env = slices.DeleteFunc(os.Environ(), tunesRuntime)
	s.cmd.Stdout, s.cmd.Stderr = s.log, s.log
	s.cmd.Cancel, s.cmd.WaitDelay = s.killTree, time.Second
	// Its own group keeps Ctrl-C from reaching the server and looking like a crash.
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := startPinned(s.cmd, core); err != nil {
		return nil, err
	}
	go func() {
		_ = s.cmd.Wait() // ProcessState has the outcome.
		close(s.exited)
	}()
	if err := s.awaitListeners(protocols); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, s.Stop())
	}
	return s, nil
}

// tunesRuntime reports whether an environment entry would change the defaults
// being measured.
func tunesRuntime(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(name, "ROTA_") || slices.Contains([]string{
		"GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG",
		"NODE_OPTIONS", "NODE_CLUSTER_SCHED_POLICY",
	}, name)
}

func (s *Server) awaitListeners(protocols []string) error {
	timeout := time.After(startTimeout)
	for _, protocol := range protocols {
		for !s.addresses[protocol].IsValid() {
			select {
			case l := <-s.log.listeners:
				s.addresses[l.protocol] = l.address
			case <-s.exited:
				return fmt.Errorf("the server ended before serving %s: %s", protocol, s.cmd.ProcessState)
			case <-timeout:
				return fmt.Errorf("the server announced no %s listener on 127.0.0.1 in %s", protocol, startTimeout)
			}
		}
	}
	return nil
}

// Port returns the port on 127.0.0.1 of a protocol that Start waited for.
func (s *Server) Port(protocol string) int {
	return int(s.addresses[protocol].Port())
}

// Stop kills the server and its workers, waits for them, and returns the end of what it logged.
func (s *Server) Stop() string {
	_ = s.killTree() // It may have ended already.
	<-s.exited
	return string(s.log.tail)
}
