//go:build linux

package main

import (
	"os/exec"
	"runtime"
	"slices"
	"strconv"
)

// The names of the demo's other setups. In a row that has setups, rota is process mode unless the row says otherwise.
const (
	rotaWorkers = "rota, worker mode"
	rotaKernel  = "rota, kernel policy"
	rotaHTTP1   = "rota, HTTP/1.1"
	rotaBare    = "rota, unobserved"
)

// setup is one way of running the demo.
type setup struct {
	name, mode, policy string
	flags              []string
}

var (
	processMode  = setup{rota, "process", "round-robin", nil}
	workerMode   = setup{rotaWorkers, "worker", "round-robin", nil}
	kernelPolicy = setup{rotaKernel, "process", "kernel", nil}
)

// contestants returns those of the servers that take part in the row, as it wants them run.
func (r row) contestants(servers []server) []server {
	var chosen []server
	for _, s := range servers {
		if !r.admits(s) {
			continue
		}
		if r.lacksProgram() {
			s.absent, s.needs = true, r.needs
		}
		s.workers = r.workers
		if s.workers == everyCore {
			s.workers = runtime.NumCPU()
		}
		if s.workers > 0 && s.takesWorkers {
			s.args = slices.Concat(s.args, []string{"--workers", strconv.Itoa(s.workers)})
		}
		if r.canned != "" && s.name == gnet {
			s.args = slices.Concat(s.args, []string{"--work", r.canned})
		}
		s.files = r.files
		if s.name != rota || r.setups == nil {
			chosen = append(chosen, s)
			continue
		}
		for _, u := range r.setups {
			variant := s
			variant.name, variant.mode = u.name, u.mode
			variant.args = slices.Concat(s.args, []string{"--mode", u.mode, "--policy", u.policy}, u.flags)
			chosen = append(chosen, variant)
		}
	}
	return chosen
}

func (r row) lacksProgram() bool {
	_, err := exec.LookPath(r.needs)
	return r.needs != "" && err != nil
}

func (r row) admits(s server) bool {
	if r.only != nil {
		return slices.Contains(r.only, s.name)
	}
	return (!s.guest || slices.Contains(r.guests, s.name)) && slices.Contains(s.protocols, r.protocol)
}

// skipped returns the servers that would take part in the row, were they installed.
func (r row) skipped(servers []server) []server {
	return slices.DeleteFunc(r.contestants(servers), func(s server) bool { return !s.absent })
}
