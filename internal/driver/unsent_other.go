//go:build !linux

package driver

// Elsewhere the send buffer's own limit bounds unsent bytes.
func boundUnsent(uintptr) {}

// Unsent returns 0: only Linux is asked.
func Unsent(uintptr) int { return 0 }
