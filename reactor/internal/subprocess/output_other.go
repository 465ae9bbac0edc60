//go:build !unix

package subprocess

import (
	"errors"
	"io"
	"os"
	"time"
)

// stopWaiting returns a reader of the rest of pipe. Pipes take no deadline here,
// so one that a descendant keeps open is closed after a while.
func stopWaiting(pipe *os.File) io.Reader {
	return untilClosed{pipe, time.AfterFunc(waitDelay, func() { pipe.Close() })}
}

type untilClosed struct {
	pipe   *os.File
	closer *time.Timer
}

func (u untilClosed) Read(p []byte) (int, error) {
	n, err := u.pipe.Read(p)
	if err != nil {
		u.closer.Stop()
	}
	if errors.Is(err, os.ErrClosed) {
		err = io.EOF
	}
	return n, err
}
