//go:build !linux

package shm

import (
	"errors"
	"net"
)

// Create fails: only Linux has process mode. So nothing calls the rest of this file.
func Create() (*Region, error) { return nil, errors.ErrUnsupported }

func (*Region) mmap(int64, int) ([]byte, error) { return nil, errors.ErrUnsupported }
func (*Region) lock(bool) error                 { return errors.ErrUnsupported }
func (*Region) unlock()                         {}
func sendAtOnce(*net.UnixConn, string, []byte)  {}
