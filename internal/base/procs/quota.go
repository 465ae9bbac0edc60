package procs

// This file reads the container's CPU quota. Once a period's quota is spent, the kernel freezes every thread until the next.

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
)

var processes atomic.Int64

// SetProcesses says that n processes share the quota.
func SetProcesses(n int) { processes.Store(int64(n)) }

// Computers returns how many goroutines of this process may compute at once, and for what part of the time, and leave the loops some of the quota.
func Computers() (n int, duty float64) {
	quota := readQuota(os.DirFS("/"))
	if quota >= float64(runtime.NumCPU()) {
		return Cores(), 1
	}
	return computersWithin(quota/float64(max(processes.Load(), 1)), Cores())
}

func computersWithin(quota float64, cores int) (n int, duty float64) {
	spendable := quota - min(quota/4, 0.5)
	return min(max(int(spendable), 1), cores), min(spendable, 1)
}

// readQuota returns the cores' worth of time that the process's cgroup and its parents allow, or +Inf.
func readQuota(root fs.FS) float64 {
	quota := math.Inf(1)
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		if controllers != "" && !slices.Contains(strings.Split(controllers, ","), "cpu") {
			continue
		}
		// A container may be told the host's name for its group, and have that group mounted as the root.
		for group = path.Join("/", group); ; group = path.Dir(group) {
			quota = min(quota, quotaIn(root, path.Join("sys/fs/cgroup", controllers, group)))
			if group == "/" {
				break
			}
		}
	}
	return quota
}

// quotaIn reads one group of either version. With no limit, its files say "max" or -1.
func quotaIn(root fs.FS, dir string) float64 {
	text := readText(root, dir+"/cpu.max") + readText(root, dir+"/cpu.cfs_quota_us") + readText(root, dir+"/cpu.cfs_period_us")
	var allowed, period int64
	if _, err := fmt.Sscan(text, &allowed, &period); err != nil || allowed <= 0 || period <= 0 {
		return math.Inf(1)
	}
	return float64(allowed) / float64(period)
}

// readText returns "" for a file that is not there.
func readText(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return string(text)
}
