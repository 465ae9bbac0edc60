//go:build unix

package procs

import (
	"math"
	"syscall"
)

// DescriptorLimit reads the soft limit, which Go has already raised as far as it may.
func DescriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 1024
	}
	return int(min(limit.Cur, math.MaxInt32))
}
