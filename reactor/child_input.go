package reactor

import (
	"cmp"
	"fmt"
	"os"
	"syscall"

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
	if err := cmp.Or(in.awaitTurn(t), t.Err(), in.broken); err != nil {
		return err
	}
	if in.ended {
		return fmt.Errorf("the child's input has ended: %w", os.ErrClosed)
	}
	in.busy = true
	written := false
	in.child.aside(func() error {
		_, err := in.pipe.Write(p)
		return err
	}, func(err error) {
		if in.busy, written = false, true; err != nil {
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
	if in.ended {
		return nil
	}
	if cause == nil {
		err = cmp.Or(in.awaitTurn(t), in.broken)
	}
	if cause = cmp.Or(cause, err); cause != nil && in.broken == nil {
		in.child.kill(cause)
	}
	in.ended = true
	in.child.aside(in.pipe.Close, func(error) {}) // the exit may have closed it first
	return err
}
