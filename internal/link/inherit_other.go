//go:build !linux

package link

// IsWorker reports false: only Linux has process mode.
func IsWorker() bool { return false }
