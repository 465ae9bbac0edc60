//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/bench/compare/internal/proc"
)

var modelLine = regexp.MustCompile(`(?m)^model name\s*: (.+)$`)

type machine struct {
	model, kernel          string
	cores                  int
	serverCore, clientCore int
}

func inspectMachine() (machine, error) {
	cores, err := proc.Cores()
	if err != nil {
		return machine{}, err
	}
	if len(cores) < 2 {
		return machine{}, errors.New("two cores are needed: one for the server and one for the client")
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return machine{}, fmt.Errorf("read the kernel's version: %w", err)
	}
	return machine{
		model:  cpuModel(),
		kernel: unix.ByteSliceToString(system.Release[:]),
		cores:  len(cores),
		// The first and the last are the least likely to be threads of one core.
		serverCore: cores[0],
		clientCore: cores[len(cores)-1],
	}, nil
}

// cpuModel falls back on the architecture, as Arm kernels name no model.
func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := modelLine.FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return runtime.GOARCH
}

func (m machine) String() string {
	return fmt.Sprintf("Hardware: %s, %d cores, Linux %s, %s. Server on CPU %d, client on CPU %d.",
		m.model, m.cores, m.kernel, runtime.Version(), m.serverCore, m.clientCore)
}
