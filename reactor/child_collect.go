package reactor

import (
	"errors"
	"fmt"
	"io"
	"os/exec"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// ErrOutputTooLarge means that a child wrote more than the limit given to [Output].
var ErrOutputTooLarge = errors.New("the child's output is too large")

// Output runs cmd as [Spawn] does, awaits its exit, and returns what it wrote with
// the result of [Child.Wait]. It is loop-only. If cmd.Stdin is nil, the input is empty.
//
// The child is killed if t is cancelled, or with [ErrOutputTooLarge] if stdout and
// stderr together pass limit bytes. What was collected is returned with the error.
func Output(t *scheduler.Task, cmd *exec.Cmd, limit int) (stdout, stderr []byte, err error) {
	if limit < 0 {
		return nil, nil, fmt.Errorf("the output limit is %d: it must not be negative", limit)
	}
	wiring := unsetStreams(cmd)
	wiring.Stdin = false
	child, err := spawn(t, cmd, wiring)
	if err != nil {
		return nil, nil, err
	}
	all := &collector{child: child, limit: limit}
	defer all.account.Release()
	all.collect(child.stdout, &all.stdout)
	all.collect(child.stderr, &all.stderr)
	err = child.Wait(t)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		exit.Stderr = all.stderr
	}
	return all.stdout, all.stderr, all.result(err)
}

type collector struct {
	child          *Child
	limit          int
	stdout, stderr []byte
	account        budget.Account
	failure        error
}

func (c *collector) collect(from *childOutput, into *[]byte) {
	if from == nil {
		return
	}
	from.flow(func(p []byte) {
		if c.failure != nil {
			return
		}
		room := c.limit - len(c.stdout) - len(c.stderr)
		*into = append(*into, p[:min(len(p), room)]...)
		if len(p) > room {
			c.fail(fmt.Errorf("%w: the limit is %d bytes", ErrOutputTooLarge, c.limit))
		}
		c.account.Set(tasks.Core(c.child.loop).Ledger(), c, cap(c.stdout)+cap(c.stderr))
		c.account.Moved(len(p))
	})
}

// Evict implements [budget.Holder].
func (c *collector) Evict() { c.fail(budget.ErrExhausted) }

func (c *collector) fail(cause error) {
	if c.failure == nil {
		c.failure = cause
		c.child.kill(cause)
	}
}

// result adds to Wait's what came to light only after the exit.
func (c *collector) result(waited error) error {
	switch {
	case c.child.killedFor != nil:
		return waited
	case c.failure != nil:
		return c.failure
	}
	for _, o := range []*childOutput{c.child.stdout, c.child.stderr} {
		if o != nil && !errors.Is(o.end, io.EOF) {
			return o.end
		}
	}
	return waited
}
