package procs

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Delays is how long each thread has been ready to run while the kernel ran others, or throttled it.
type Delays map[string]time.Duration

// ReadDelays returns this process's, on Linux. A wait is counted when it ends.
func ReadDelays() Delays {
	delays := Delays{}
	threads, _ := filepath.Glob("/proc/self/task/*/schedstat") // the pattern is well formed
	for _, thread := range threads {
		var ran, waited int64
		text, _ := os.ReadFile(thread) // or it has just ended
		_, _ = fmt.Sscan(string(text), &ran, &waited)
		delays[thread] = time.Duration(waited)
	}
	return delays
}

// Total adds them up.
func (d Delays) Total() (total time.Duration) {
	for _, delay := range d {
		total += delay
	}
	return total
}

// LongestSince returns the most that one thread's has grown.
func (d Delays) LongestSince(earlier Delays) (longest time.Duration) {
	for thread, delay := range d {
		longest = max(longest, delay-earlier[thread])
	}
	return longest
}
