package reactor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor/internal/subprocess"
	"github.com/rota/rota/scheduler"
)

// maxChildren is for all loops together. Each child holds a thread, and Go ends a program at 10,000.
const maxChildren = 1024

// exitLag is how long after the end of its output a child's exit is taken for the reason.
const exitLag = time.Second

var children atomic.Int64

var errChildOfOtherLoop = errors.New("reactor: a task cannot await a child of another loop: use Loop.Post")

// Child is a process that a task started. It is killed when that task is cancelled
// or ends, or the loop stops. However it exits, the rest of its process group is
// killed, and its pipes are closed.
//
// Its streams are loop-only, and nil where the command had its own. A cause given
// to End or Stop kills the child, which could take a cut input for a whole one.
type Child struct {
	// Stdin's Send awaits the kernel's taking all of a value; if its task is cancelled
	// meanwhile, the child is killed. It fails with [syscall.EPIPE] once the child no
	// longer reads, and a cause then kills nothing.
	Stdin backpressure.Sink[[]byte]
	// Stdout pauses the child while it is not read. It ends with what the child had
	// written when it exited, whatever its status, but with an error if it was killed
	// or crashed. A cancelled Next consumes nothing, and Stop breaks the pipe.
	Stdout backpressure.Source[[]byte]
	// Stderr is like Stdout from its first Next on. Until then it pauses nothing,
	// and keeps only the last 64 KiB.
	Stderr backpressure.Source[[]byte]

	loop           *scheduler.Loop
	process        *subprocess.Process
	stdout, stderr *childOutput
	changes        cond.Signal
	exited         bool
	status         error // what cmd.Wait returned
	killedFor      error
	signalled      atomic.Bool // through Signal
}

// Spawn awaits the start of cmd, which no shell interprets. It is loop-only. It fails
// as cmd.Start does, or with [scheduler.ErrQueueFull] if 1,024 children are running.
// If it fails, or t is cancelled, nothing is left running.
//
// Spawn takes cmd over. Its Stdin, Stdout and Stderr become the child's streams if
// they are nil; others are used from goroutines, and must not block for ever. If such
// a Stdin fails, the child is killed.
func Spawn(t *scheduler.Task, cmd *exec.Cmd) (*Child, error) {
	return spawn(t, cmd, unsetStreams(cmd))
}

func unsetStreams(cmd *exec.Cmd) subprocess.Wiring {
	return subprocess.Wiring{Stdin: cmd.Stdin == nil, Stdout: cmd.Stdout == nil, Stderr: cmd.Stderr == nil}
}

func spawn(t *scheduler.Task, cmd *exec.Cmd, wiring subprocess.Wiring) (*Child, error) {
	if err := tasks.MayAwait(t); err != nil {
		return nil, err
	}
	c := &Child{loop: t.Loop()}
	if err := c.start(t, cmd, wiring); err != nil {
		return nil, cmp.Or(t.Err(), err)
	}
	if t.Err() != nil {
		_ = c.Wait(t) // which kills it
		return nil, t.Err()
	}
	// A task is cancelled both with its context and with its loop.
	scheduler.Go(t.Context(), c.loop, func(keeper *scheduler.Task) (struct{}, error) {
		_ = c.Wait(keeper) // the status is for the caller's own Wait
		return struct{}{}, nil
	})
	if wiring.Stdin {
		c.Stdin = &childInput{child: c, pipe: c.process.Stdin}
	}
	if wiring.Stdout {
		c.stdout = &childOutput{child: c, pipe: c.process.Stdout}
		c.Stdout = c.stdout
	}
	if wiring.Stderr {
		c.stderr = &childOutput{child: c, pipe: c.process.Stderr}
		c.Stderr = c.stderr
		c.stderr.flow(c.stderr.keepTail)
	}
	return c, nil
}

func (c *Child) start(t *scheduler.Task, cmd *exec.Cmd, wiring subprocess.Wiring) (result error) {
	if children.Add(1) > maxChildren {
		children.Add(-1)
		return fmt.Errorf("start %s: %w: %d children are running", cmd.Path, scheduler.ErrQueueFull, maxChildren)
	}
	ctx, deliver := t.Context(), tasks.Core(c.loop).Reserve()
	record := tasks.Core(c.loop).Resources().Begin(tracking.Child, cmd.Path)
	input := watchInput(cmd)
	started := func(process *subprocess.Process, err error) {
		input.process <- process
		deliver(func() {
			c.process, result = process, err
			c.changes.Wake()
		})
	}
	c.inBackground(func() error {
		defer children.Add(-1)
		return subprocess.Run(ctx, cmd, wiring, started)
	}, func(status error) {
		c.exited, c.status = true, status
		c.killedFor = cmp.Or(c.killedFor, input.failure())
		record.End()
	})
	c.changes.Outlast(t, func() bool { return c.process != nil || c.exited })
	return result
}

// inBackground runs work on a goroutine, and then done on the loop. A pool would not do:
// quiet children would fill it.
func (c *Child) inBackground(work func() error, done func(error)) {
	deliver := tasks.Core(c.loop).Reserve()
	go func() {
		err := work()
		deliver(func() {
			done(err)
			c.changes.Wake()
		})
	}()
}

// PID returns the child's process ID. It is safe from any goroutine, and does not await.
func (c *Child) PID() int { return c.process.PID() }

// Signal sends sig to the child, and not to its group. It is safe from any goroutine,
// and does not await. After the exit it returns [os.ErrProcessDone]. Windows has only [os.Kill].
func (c *Child) Signal(sig os.Signal) error {
	c.signalled.Store(true)
	return c.process.Signal(sig)
}

// Wait awaits the child's exit. It returns nil for status 0, and for another status or
// a signal an [*exec.ExitError], which holds the end of an unread Stderr. It is loop-only,
// and may be called again, by any task. The child's last output can still be read afterwards.
//
// If t is cancelled, Wait kills the child and still awaits its exit. The error of a
// child that was killed for a cancellation or a cause matches that too.
func (c *Child) Wait(t *scheduler.Task) error {
	if err := c.mayAwait(t); err != nil {
		return err
	}
	finished := func() bool { return c.exited && !c.stdout.flowing() && !c.stderr.flowing() }
	c.awaitOrKill(t, finished)
	if exit, ok := errors.AsType[*exec.ExitError](c.status); ok && exit.Stderr == nil {
		exit.Stderr = c.stderr.tail()
	}
	switch {
	case c.killedFor == nil:
		return c.status
	case c.status == nil:
		return c.killedFor
	default:
		return fmt.Errorf("%w (%w)", c.killedFor, c.status)
	}
}

// crash follows the end of the output, and returns an error if a signal that nobody here sent had cut that short.
func (c *Child) crash(t *scheduler.Task) error {
	// A pipe closes just before the exit is known. The wait is bounded, as a child may close it and live on.
	if !c.exited {
		late := false
		timer := c.loop.SetTimeout(exitLag, func() {
			late = true
			c.changes.Wake()
		})
		defer timer.Stop()
		if err := c.changes.Until(t, func() bool { return c.exited || late }); err != nil {
			return err
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](c.status); ok && !exit.Exited() && !c.signalled.Load() {
		return fmt.Errorf("the child was killed: %w", cmp.Or(c.killedFor, c.status))
	}
	return nil
}

// mayAwait fails unless the caller is t's own code, on the child's loop.
func (c *Child) mayAwait(t *scheduler.Task) error {
	if t.Loop() != c.loop {
		return tasks.Core(c.loop).LogMistake(errChildOfOtherLoop)
	}
	return tasks.MayAwait(t)
}

// awaitOrKill is for what the child's exit is sure to bring about.
func (c *Child) awaitOrKill(t *scheduler.Task, ready func() bool) {
	if err := c.changes.Until(t, ready); err != nil {
		c.kill(err)
		c.changes.Outlast(t, ready)
	}
}

func (c *Child) kill(cause error) {
	if !c.exited && c.killedFor == nil {
		c.killedFor = cause
		c.process.Kill()
	}
}
