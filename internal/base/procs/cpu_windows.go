package procs

import (
	"time"

	"golang.org/x/sys/windows"
)

// CPU returns the processor time that this process has used.
func CPU() (total time.Duration) {
	var created, exited, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user) // a process may ask about itself
	for _, t := range []windows.Filetime{kernel, user} {
		total += time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100
	}
	return total
}
