package procs

import (
	"fmt"
	"os"
)

// Resident returns this process's resident size in bytes, on Linux.
func Resident() int64 {
	var total, resident int64
	text, _ := os.ReadFile("/proc/self/statm") // other systems report 0
	_, _ = fmt.Sscan(string(text), &total, &resident)
	return resident * int64(os.Getpagesize())
}
