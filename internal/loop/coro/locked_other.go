//go:build !(amd64 || arm64) || !gc

package coro

// Locked reports whether the caller is locked to its thread.
func Locked() bool { return lockedByTrace() }
