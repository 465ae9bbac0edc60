//go:build linux

package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// AnyCore stands for all the cores that this process was started with.
const AnyCore = -1

var initialCores, errInitialCores = Cores()

// Cores lists the CPUs that this process may run on, in ascending order.
func Cores() ([]int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("read CPU affinity: %w", err)
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}

// PinSelf moves every thread of this process to one core. Later threads and
// child processes inherit that.
func PinSelf(core int) error {
	return eachThread(os.Getpid(), func(thread int) error { return pin(thread, core) })
}

// CheckPinned fails if any thread of any of the server's processes may run off the core.
func (s *Server) CheckPinned(core int) error {
	members, err := s.tree()
	for _, m := range members {
		err = errors.Join(err, eachThread(m.pid, func(thread int) error {
			var allowed unix.CPUSet
			err := unix.SchedGetaffinity(thread, &allowed)
			if err == nil && allowed != setOf(core) {
				return fmt.Errorf("process %d was moved from the CPUs that it was given", m.pid)
			}
			return err
		}))
	}
	return err
}

// eachThread overlooks threads that end meanwhile.
func eachThread(pid int, visit func(thread int) error) error {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return fmt.Errorf("list threads: %w", err)
	}
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		if err != nil {
			return fmt.Errorf("list threads: %w", err)
		}
		if err := visit(id); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

// startPinned forks from a thread that is on the core already. Pinning the
// child afterwards would be too late: the Go runtime sizes itself at start-up.
func startPinned(cmd *exec.Cmd, core int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var previous unix.CPUSet
	if err := unix.SchedGetaffinity(0, &previous); err != nil {
		return fmt.Errorf("read CPU affinity: %w", err)
	}
	if err := pin(0, core); err != nil {
		return err
	}
	startErr := cmd.Start()
	if err := unix.SchedSetaffinity(0, &previous); err != nil {
		// Going on would put the client on the server's core.
		panic(fmt.Sprintf("proc: cannot return to the previous CPUs: %v", err))
	}
	return startErr
}

func pin(thread, core int) error {
	set := setOf(core)
	if err := unix.SchedSetaffinity(thread, &set); err != nil {
		return fmt.Errorf("pin to CPU %d: %w", core, errors.Join(err, errInitialCores))
	}
	return nil
}

func setOf(core int) (set unix.CPUSet) {
	cores := []int{core}
	if core == AnyCore {
		cores = initialCores
	}
	for _, c := range cores {
		set.Set(c)
	}
	return set
}
