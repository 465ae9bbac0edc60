//go:build !linux

package sockets

import (
	"errors"
	"fmt"
	"syscall"
)

// ReusePort fails.
func ReusePort(syscall.RawConn) error {
	return fmt.Errorf("only Linux spreads connections over several sockets: %w", errors.ErrUnsupported)
}
