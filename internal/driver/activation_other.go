//go:build !linux

package driver

// Only Linux has systemd.
func readPassed() []*passed { return nil }
