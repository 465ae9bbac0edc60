//go:build !linux

package driver

import (
	"errors"
	"fmt"
	"syscall"
)

func share(syscall.RawConn) error {
	return fmt.Errorf("only Linux spreads connections over several sockets: %w", errors.ErrUnsupported)
}
