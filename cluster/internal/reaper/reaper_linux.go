package reaper

import (
	"bytes"
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// claimTime is how long the program has to wait for a child of its own. Reaping
// every child at once would take their exit statuses from package exec.
const claimTime = time.Second

// Reap runs until ctx ends, if this process is PID 1.
func Reap(ctx context.Context) {
	if os.Getpid() != 1 {
		return
	}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	defer signal.Stop(deaths)
	for unclaimed := zombies(); ; unclaimed = reapAmong(unclaimed) {
		var due <-chan time.Time
		woken := deaths
		if len(unclaimed) > 0 {
			due, woken = time.After(claimTime), nil
		}
		select {
		case <-due:
		case <-woken:
		case <-ctx.Done():
			return
		}
	}
}

// reapAmong reaps those that are still zombies, and returns the new ones.
func reapAmong(unclaimed []int) (fresh []int) {
	for _, pid := range zombies() {
		if slices.Contains(unclaimed, pid) {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // it may have been claimed this moment
		} else {
			fresh = append(fresh, pid)
		}
	}
	return fresh
}

func zombies() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // a process that has gone is no zombie
		// The state and the parent follow the name, which may itself hold brackets.
		if bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z 1 ")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
