//go:build unix

package subprocess

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// stopWaiting ends the reads of pipe, and returns a reader of what it holds.
func stopWaiting(pipe *os.File) io.Reader {
	_ = pipe.SetReadDeadline(time.Unix(0, 1)) // an open pipe takes deadlines
	return heldBytes{pipe}
}

// heldBytes ends where a read would wait.
type heldBytes struct{ pipe *os.File }

func (h heldBytes) Read(p []byte) (n int, err error) {
	raw, err := h.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), p) }); err != nil {
		return 0, err
	}
	if n == 0 || errors.Is(err, syscall.EAGAIN) {
		return 0, io.EOF
	}
	return max(n, 0), os.NewSyscallError("read", err)
}
