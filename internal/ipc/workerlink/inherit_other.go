//go:build !linux

package workerlink

// IsWorker reports false: only Linux has process mode.
func IsWorker() bool { return false }
