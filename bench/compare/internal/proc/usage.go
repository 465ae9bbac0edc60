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

var (
	residentLine = regexp.MustCompile(`(?m)^Rss:\s+(\d+) kB$`)
	peakLine     = regexp.MustCompile(`(?m)^VmHWM:\s+(\d+) kB$`)
	tcpLine      = regexp.MustCompile(`(?m)^TCP: .* mem (\d+)$`)
)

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
	return readBytes(fmt.Sprintf("/proc/%d/smaps_rollup", s.cmd.Process.Pid), residentLine, 1<<10)
}

// PeakResident returns the most that Resident has been.
func (s *Server) PeakResident() (int64, error) {
	return readBytes(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid), peakLine, 1<<10)
}

// TCPMemory returns the bytes that the kernel holds for all TCP sockets.
func TCPMemory() (int64, error) { return readBytes("/proc/net/sockstat", tcpLine, os.Getpagesize()) }

func readBytes(path string, line *regexp.Regexp, unit int) (int64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("read memory use: %w", err)
	}
	match := line.FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%s has no line like %s", path, line)
	}
	count, err := strconv.ParseInt(string(match[1]), 10, 64)
	return count * int64(unit), err
}
