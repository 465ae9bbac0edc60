package reactor

import (
	"errors"
	"os"
	"os/exec"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

// ChildChannel is a parent's end of the channel that [Fork] made: a [backpressure.Sink]
// of Out and a [backpressure.Source] of In. Messages travel as JSON, in order. It is loop-only.
type ChildChannel[Out, In any] struct {
	input *childInput
	lines backpressure.Source[string]
}

// Fork is [Spawn] for a Go program that calls [Parent], and also returns a channel to
// it. Unless cmd says otherwise, the child shares this process's standard output and
// error. On Windows it fails with [errors.ErrUnsupported].
func Fork[Out, In any](t *scheduler.Task, cmd *exec.Cmd) (*Child, *ChildChannel[Out, In], error) {
	if cmd.Stdout == nil {
		cmd.Stdout = os.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	wiring := unsetStreams(cmd)
	wiring.Channel = true
	child, err := spawn(t, cmd, wiring)
	if err != nil {
		return nil, nil, err
	}
	return child, &ChildChannel[Out, In]{
		input: &childInput{child: child, pipe: child.process.ToChild},
		lines: backpressure.Lines(&childOutput{child: child, pipe: child.process.FromChild}, maxMessage),
	}, nil
}

// Send awaits the kernel's taking all of message; if t is cancelled while it is partly
// sent, the child is killed. Several tasks may send at once. A message that cannot be
// encoded, or gives [ErrMessageTooLarge], is not sent and does no harm. The error is
// [syscall.EPIPE] once the child no longer reads.
func (c *ChildChannel[Out, In]) Send(t *scheduler.Task, message Out) error {
	line, err := encodeMessage(message)
	if err != nil {
		return err
	}
	return c.input.Send(t, line)
}

// End awaits a Send that is under way, and gives the child [io.EOF] after the last
// message. A cause, or t's cancellation meanwhile, kills the child instead.
func (c *ChildChannel[Out, In]) End(t *scheduler.Task, cause error) error {
	return c.input.End(t, cause)
}

// Next awaits a message, for one task at a time. It returns [io.EOF] after the last of a
// child that has exited or closed its end. A message that is not an In gives the error of
// package json and is skipped; [ErrMessageTooLarge] is final. If t is cancelled, nothing is consumed.
func (c *ChildChannel[Out, In]) Next(t *scheduler.Task) (none In, err error) {
	line, err := c.lines.Next(t)
	switch {
	case errors.Is(err, backpressure.ErrLineTooLong):
		return none, ErrMessageTooLarge
	case err != nil:
		return none, err
	}
	return decodeMessage[In]([]byte(line))
}

// Stop makes the child's further sends fail, and a cause kills it. It does not await.
func (c *ChildChannel[Out, In]) Stop(t *scheduler.Task, cause error) { c.lines.Stop(t, cause) }
