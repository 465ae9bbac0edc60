//go:build !linux

package reaper

import "context"

// Reap returns at once: only Linux has containers.
func Reap(context.Context) {}
