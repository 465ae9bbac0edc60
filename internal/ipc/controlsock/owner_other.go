//go:build !linux

package controlsock

import (
	"errors"
	"fmt"
	"net"
)

var errNoOwners = fmt.Errorf("the control socket needs Linux: %w", errors.ErrUnsupported)

func checkPeer(*net.UnixConn) error { return errNoOwners }
func checkFolder(string) error      { return errNoOwners }
