package reactor

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"github.com/rota/rota/reactor/internal/subprocess"
	"github.com/rota/rota/scheduler"
)

var errChildNotReading = fmt.Errorf("the child no longer reads: %w", syscall.EPIPE)

// childInput is a pipe to a child, as a sink. Tasks that share it take turns.
type childInput struct {
	child  *Child
	pipe   *os.File
	busy   bool
	ended  bool
	broken error
}

func (in *childInput) Send(t *scheduler.Task, p []byte) error {
	if err := in.child.mayAwait(t); err != nil {
		return err
	}
	if err := cmp.Or(in.awaitTurn(t), t.Err(), in.broken); err != nil {
		return err
	}
	if in.ended {
		return fmt.Errorf("the child's input has ended: %w", os.ErrClosed)
	}
	in.busy = true
	written := false
	in.child.inBackground(func() error {
		_, err := in.pipe.Write(p)
		return err
	}, func(err error) {
		in.busy, written = false, true
		if err != nil {
			in.broken = cmp.Or(in.child.killedFor, errChildNotReading)
		}
	})
	in.child.awaitOrKill(t, func() bool { return written })
	return cmp.Or(t.Err(), in.broken)
}

func (in *childInput) awaitTurn(t *scheduler.Task) error {
	return in.child.changes.Until(t, func() bool { return !in.busy })
}

func (in *childInput) End(t *scheduler.Task, cause error) (err error) {
	if err := in.child.mayAwait(t); err != nil {
		return err
	}
	if in.ended {
		return nil
	}
	if cause == nil {
		err = cmp.Or(in.awaitTurn(t), in.broken)
	}
	cause = cmp.Or(cause, err)
	if cause != nil && in.broken == nil {
		in.child.kill(cause)
	}
	in.ended = true
	in.child.inBackground(in.pipe.Close, func(error) {}) // the exit may have closed it first
	return err
}

// inputReader is a command's own Stdin. It kills the child when it fails, before os/exec closes the pipe.
type inputReader struct {
	from    io.Reader
	process chan *subprocess.Process // gets one value, at the start
	err     atomic.Pointer[error]
}

func watchInput(cmd *exec.Cmd) *inputReader {
	in := &inputReader{from: cmd.Stdin, process: make(chan *subprocess.Process, 1)}
	if _, inherited := cmd.Stdin.(*os.File); cmd.Stdin != nil && !inherited {
		cmd.Stdin = in
	}
	return in
}

func (in *inputReader) Read(p []byte) (int, error) {
	n, err := in.from.Read(p)
	if err != nil && err != io.EOF && in.err.CompareAndSwap(nil, new(err)) {
		(<-in.process).Kill()
	}
	return n, err
}

func (in *inputReader) failure() error {
	if err := in.err.Load(); err != nil {
		return *err
	}
	return nil
}
