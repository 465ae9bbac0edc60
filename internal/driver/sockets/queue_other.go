//go:build !linux

package sockets

import "github.com/rota/rota/internal/driver"

// KernelQueue returns the zero value, as only Linux tells.
func KernelQueue(uintptr) driver.KernelQueue { return driver.KernelQueue{} }
