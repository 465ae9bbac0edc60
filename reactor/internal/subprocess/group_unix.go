//go:build unix

package subprocess

import (
	"os/exec"
	"syscall"
)

// confine adds a process group and a parent-death signal, where the caller chose
// none. The attributes are copied, as commands may share them.
func confine(cmd *exec.Cmd) (leadsGroup bool) {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	if !attr.Setsid && !attr.Setpgid && !attr.Foreground {
		attr.Setpgid, attr.Pgid = true, 0
	}
	dieWithParent(&attr)
	cmd.SysProcAttr = &attr
	return attr.Setsid || attr.Pgid == 0
}

func killGroup(leader int) {
	_ = syscall.Kill(-leader, syscall.SIGKILL) // it may be empty
}
