//go:build !linux

package sockets

// BoundUnsent does nothing: here the send buffer's own limit bounds unsent bytes.
func BoundUnsent(uintptr) {}

// Unsent returns 0: only Linux is asked.
func Unsent(uintptr) int { return 0 }

// Unread returns 0: only Linux is asked.
func Unread(uintptr) int { return 0 }
