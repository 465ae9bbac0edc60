//go:build !linux

package subprocess

import "syscall"

// macOS and Windows have no parent-death signal, and no dependable wait that does not reap.

func dieWithParent(*syscall.SysProcAttr) {}
func awaitZombie(int) bool               { return false }
