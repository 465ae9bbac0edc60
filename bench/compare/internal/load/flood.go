//go:build linux

package load

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const floodChunk = 64 << 10

// Flood sends up to limit bytes and reads nothing. It gives up when no byte has
// been accepted for the length of patience, and returns how many were. The
// connection stays open. Cancelling ctx stops it after the current write.
func (c Conn) Flood(ctx context.Context, limit int64, patience time.Duration) (int64, error) {
	chunk := make([]byte, floodChunk)
	var sent int64
	for sent < limit {
		if err := ctx.Err(); err != nil {
			return sent, err
		}
		if err := c.tcp.SetWriteDeadline(time.Now().Add(patience)); err != nil {
			return sent, err
		}
		n, err := c.tcp.Write(chunk[:min(floodChunk, limit-sent)])
		sent += int64(n)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return sent, fmt.Errorf("%w after %d bytes: %w", ErrLost, sent, err)
		}
		if n == 0 {
			break
		}
	}
	return sent, nil
}

// Established returns ErrLost if the server has closed or reset the
// connection. It reads nothing.
func (c Conn) Established() error {
	raw, err := c.tcp.SyscallConn()
	if err != nil {
		return err
	}
	var info *unix.TCPInfo
	var infoErr error
	err = raw.Control(func(fd uintptr) {
		info, infoErr = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	})
	if err := errors.Join(err, infoErr); err != nil {
		return fmt.Errorf("read the connection's state: %w", err)
	}
	if info.State != unix.BPF_TCP_ESTABLISHED {
		return fmt.Errorf("%w: closed by the server", ErrLost)
	}
	return nil
}
