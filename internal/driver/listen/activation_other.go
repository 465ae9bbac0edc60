//go:build !linux

package listen

// Only Linux has systemd.
func readPassed() []*passed { return nil }
