package subprocess

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
)

// maxLeftover is as much as a pipe holds, unless a privileged process enlarged it.
const maxLeftover = 1 << 20

var errLeftover = errors.New("more than 1 MiB of output was left when the child exited")

// Output is a pipe from a process. When that exits, what the pipe holds moves to
// memory. So an unread output costs no descriptor, and a descendant that has the
// other end cannot put off the end.
type Output struct {
	file    *os.File
	reading sync.Mutex // keeps a read from taking bytes out of the middle of the leftover

	closing  sync.Once
	closed   chan struct{} // publishes the rest
	leftover bytes.Buffer
	failure  error
}

// Read implements [io.Reader], for one goroutine at a time.
func (o *Output) Read(p []byte) (int, error) {
	o.reading.Lock()
	n, err := o.file.Read(p)
	o.reading.Unlock()
	if !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, os.ErrClosed) {
		return n, err
	}
	<-o.closed
	if o.leftover.Len() == 0 {
		return 0, cmp.Or(o.failure, io.EOF)
	}
	return o.leftover.Read(p)
}

// Close ends a read, and breaks the pipe for its writers.
func (o *Output) Close() { o.closing.Do(o.close) }

func (o *Output) close() {
	o.file.Close()
	close(o.closed)
}

func (o *Output) seal() {
	o.closing.Do(func() {
		rest := stopWaiting(o.file)
		o.reading.Lock()
		defer o.reading.Unlock()
		_, o.failure = o.leftover.ReadFrom(io.LimitReader(rest, maxLeftover+1))
		if o.leftover.Len() > maxLeftover {
			o.failure = errLeftover
		}
		o.close()
	})
}
