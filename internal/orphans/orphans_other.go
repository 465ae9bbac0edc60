//go:build !linux

package orphans

import "context"

// Reap returns at once: only Linux has containers.
func Reap(context.Context) {}
