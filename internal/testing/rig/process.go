package rig

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// Process is a program that a test has started. It is killed when the test ends, or after Patience.
type Process struct {
	Cmd    *exec.Cmd
	t      testing.TB
	stdout strings.Builder
	exited chan struct{}
	stderr *transcript
}

// Self returns the path of the test binary, whose TestMain can play other programs.
func Self(t testing.TB) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return self
}

// Start runs cmd, with its Env added to the test's own environment, and collects what it and its children write.
// It is killed after Patience.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	return StartFor(t, cmd, Patience)
}

// StartFor is Start for a process that may live this long.
func StartFor(t testing.TB, cmd *exec.Cmd, lifetime time.Duration) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, exited: make(chan struct{}), stderr: newTranscript()}
	// The race detector would otherwise sleep for a second at exit.
	cmd.Env = append(append(os.Environ(), "GORACE=atexit_sleep_ms=0"), cmd.Env...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, p.stderr, Patience
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ctx, kill := context.WithTimeout(context.Background(), lifetime)
	context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() }) // it has usually exited
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ExitCode reports it
	}()
	t.Cleanup(func() {
		kill()
		<-p.exited
		if t.Failed() || strings.Contains(p.Logged(), "DATA RACE") {
			t.Errorf("%q logged:\n%s", cmd.Args[1:], p.Logged())
		}
	})
	return p
}

// Logged returns its standard error so far.
func (p *Process) Logged() string {
	text, _ := p.stderr.snapshot()
	return text
}

// AwaitLog returns the first match of pattern in its standard error, and the groups.
func (p *Process) AwaitLog(pattern string) []string {
	p.t.Helper()
	return p.AwaitLogs(pattern, 1)[0]
}

// AwaitLogs is AwaitLog for the first n matches.
func (p *Process) AwaitLogs(pattern string, n int) [][]string {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for exited := false; ; {
		text, changed := p.stderr.snapshot()
		if matches := wanted.FindAllStringSubmatch(text, n); len(matches) == n {
			return matches
		}
		if exited {
			p.t.Fatalf("it exited without logging %q %d times", pattern, n)
		}
		select {
		case <-changed:
		case <-p.exited:
			exited = true
		}
	}
}

// Signal sends s to it alone.
func (p *Process) Signal(s os.Signal) {
	p.t.Helper()
	if err := p.Cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

// ExitCode waits for it to exit, and for any child that shares its output.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.Cmd.ProcessState.ExitCode()
}

// Output waits as ExitCode does, and returns its standard output.
func (p *Process) Output() string {
	<-p.exited
	return p.stdout.String()
}
