//go:build !unix

package subprocess

import "os/exec"

// Only Unix has process groups.

func confine(*exec.Cmd) (leadsGroup bool) { return false }
func killGroup(int)                       {}
