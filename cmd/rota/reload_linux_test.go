package main

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

func (h *host) wantRunning(binary string, pids []int) {
	h.Helper()
	want, err := os.Stat(binary)
	h.Must(err)
	for _, pid := range pids {
		if got, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid)); err != nil || !os.SameFile(got, want) {
			h.Errorf("process %d does not run %s: %v", pid, binary, err)
		}
	}
}

func TestReloadRunsTheBinaryNowOnDiskUnderTheSamePrimary(t *testing.T) {
	h := newHost(t)
	h.installSelf()
	p := h.demo()
	for i, reload := range []func(){
		func() { p.Signal(syscall.SIGHUP) },
		func() { h.succeed("reload") },
	} {
		old := serving(h.status("status"))
		h.installSelf()
		reload()
		p.awaitCleanExits(old)
		status := h.status("status")
		if status.PID != p.pid() || len(status.Workers) != 2 || !slices.Contains(serving(status), p.workerPID()) {
			t.Fatalf("got %+v", status)
		}
		for _, w := range status.Workers {
			if w.Generation != i+2 || w.Restarts != 0 {
				t.Errorf("got %+v", w)
			}
		}
		h.wantRunning(h.binary, serving(status))
	}
	p.drain(syscall.SIGTERM)
	p.expectCleanExit()
}

func TestReloadFollowsALinkToTheNewRelease(t *testing.T) {
	h := newHost(t)
	h.installSelf()
	next, link := h.binary, h.path("current")
	h.Must(os.Symlink(rig.Self(t), link))
	h.binary = link
	h.demo()
	h.Must(os.Remove(link))
	h.Must(os.Symlink(next, link))
	h.wantRunning(next, serving(h.status("reload")))
}

func TestBinaryThatFailsLeavesTheOldWorkersServingAndSaysWhy(t *testing.T) {
	h := newHost(t)
	h.installSelf()
	p := h.demo()
	old, clients := serving(h.status("status")), h.startLoad(p.address("http"))
	for _, c := range []struct {
		content string
		mode    os.FileMode
		reasons []string
	}{
		{"#!/bin/sh\necho 'no such table: users' >&2\nexit 1\n", 0o755, []string{"exit status 1", "no such table: users"}},
		{"#!/bin/sh\nexit 0\n", 0o755, []string{"exited before it was ready"}},
		{"#!/bin/sh\n", 0o644, []string{h.binary, "permission denied"}},
		{"half an upload", 0o755, []string{h.binary, "exec format error"}},
	} {
		h.install([]byte(c.content), c.mode)
		h.wantFailure("reload", c.reasons...)
	}
	h.Must(os.Remove(h.binary))
	h.wantFailure("reload", h.binary, "no such file")
	p.Signal(syscall.SIGHUP)
	p.AwaitLogs(`level=ERROR msg="the reload failed" .*no such file`, 2)
	if status := h.status("status"); len(status.Workers) != 2 || !slices.Equal(serving(status), old) || p.probe("/readyz") != http.StatusOK {
		t.Errorf("got %+v, want %v and readiness", status, old)
	}

	// Scaling needs no binary on disk, and a good one can still follow.
	old = serving(h.status("scale", "3"))
	h.installSelf()
	h.wantRunning(h.binary, serving(h.status("reload")))
	p.awaitCleanExits(old)
	clients.awaitProgress()
}

func TestReloadsUnderLoadFailNoRequestCloseNoConnectionAndLeakNoDescriptor(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--driver=epoll", "--driver=portable", "--policy=kernel"} {
		t.Run(flag[2:], func(t *testing.T) {
			h := newHost(t)
			p := h.demo(flag)
			descriptors := func() int {
				open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid()))
				h.Must(err)
				return len(open)
			}
			workers := serving(h.status("status"))
			before, clients := descriptors(), h.startLoad(p.address("http"))
			for _, command := range []string{"reload", "reload", "scale 1", "reload", "scale 2", "reload", "reload"} {
				now := serving(h.status(strings.Fields(command)...))
				if status := p.probe("/readyz"); status != http.StatusOK {
					t.Errorf("readiness is %d after %s", status, command)
				}
				p.awaitCleanExits(slices.DeleteFunc(workers, func(pid int) bool { return slices.Contains(now, pid) }))
				clients.awaitProgress()
				workers = now
			}
			clients.stop()
			h.Eventually("the primary has no more descriptors than before", func() bool { return descriptors() <= before })
		})
	}
}

func TestReloadsThatOverlapAllSucceedInTurn(t *testing.T) {
	h := newHost(t)
	p := h.demo()
	clients := h.startLoad(p.address("http"))
	for _, command := range []*process{h.run("reload"), h.run("reload"), h.run("reload")} {
		command.expectCleanExit()
	}
	p.AwaitLogs(`"a worker exited" worker=\d+ pid=\d+\n`, 6)
	clients.awaitProgress()
	if status := h.status("status"); len(status.Workers) != 2 || status.Workers[0].Generation != 4 {
		t.Errorf("got %+v", status)
	}
}
