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
	residentLine     = regexp.MustCompile(`(?m)^Rss:\s+(\d+) kB$`)
	proportionalLine = regexp.MustCompile(`(?m)^Pss:\s+(\d+) kB$`)
	peakLine         = regexp.MustCompile(`(?m)^VmHWM:\s+(\d+) kB$`)
	tcpLine          = regexp.MustCompile(`(?m)^TCP: .* mem (\d+)$`)
)

// CPUTime returns the user and system time of all the server's processes so far, ended ones included.
func (s *Server) CPUTime() (time.Duration, error) {
	return sum(s, func(m member) (time.Duration, error) {
		// This is the id that clock_getcpuclockid(3) returns. The clock counts
		// nanoseconds, where /proc/PID/stat counts hundredths of a second.
		const schedulerClock = 2
		var used unix.Timespec
		if err := unix.ClockGettime(int32(^m.pid<<3|schedulerClock), &used); err != nil {
			return 0, fmt.Errorf("read the server's CPU time: %w", err)
		}
		return time.Duration(used.Nano()) + m.reapedCPU, nil
	})
}

// Resident returns the resident memory of the server's processes in bytes.
func (s *Server) Resident() (int64, error) { return sum(s, rollup(residentLine)) }

// Proportional is Resident with each shared page divided among its users (PSS),
// so that several processes of one binary count its code once.
func (s *Server) Proportional() (int64, error) { return sum(s, rollup(proportionalLine)) }

// rollup reads smaps_rollup, which walks the page tables; statm's counters are approximate.
func rollup(line *regexp.Regexp) func(member) (int64, error) {
	return func(m member) (int64, error) {
		return readBytes(fmt.Sprintf("/proc/%d/smaps_rollup", m.pid), line, 1<<10)
	}
}

// PeakResident adds up the most that each process has had resident.
func (s *Server) PeakResident() (int64, error) {
	return sum(s, func(m member) (int64, error) {
		return readBytes(fmt.Sprintf("/proc/%d/status", m.pid), peakLine, 1<<10)
	})
}

// Descriptors counts those that the server's first process has open.
func (s *Server) Descriptors() (int, error) {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.cmd.Process.Pid))
	return len(open), err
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
