//go:build linux

package proc

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

var residentLine = regexp.MustCompile(`(?m)^Rss:\s+(\d+) kB$`)

// CPUTime returns the user and system time of all the server's threads so far.
func (s *Server) CPUTime() (time.Duration, error) {
	// This is the id that clock_getcpuclockid(3) returns. The clock counts
	// nanoseconds, where /proc/PID/stat counts hundredths of a second.
	const schedulerClock = 2
	clock := int32(^s.cmd.Process.Pid<<3 | schedulerClock)
	var used unix.Timespec
	if err := unix.ClockGettime(clock, &used); err != nil {
		return 0, fmt.Errorf("read the server's CPU time: %w", err)
	}
	return time.Duration(used.Nano()), nil
}

// Resident returns the server's resident memory in bytes.
func (s *Server) Resident() (int64, error) {
	// smaps_rollup walks the page tables; statm's counters are approximate.
	path := fmt.Sprintf("/proc/%d/smaps_rollup", s.cmd.Process.Pid)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("read the server's memory: %w", err)
	}
	match := residentLine.FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%s has no Rss line", path)
	}
	kibibytes, err := strconv.ParseInt(string(match[1]), 10, 64)
	return kibibytes << 10, err
}
