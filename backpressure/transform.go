package backpressure

import (
	"cmp"
	"context"
	"errors"

	"github.com/rota/rota/scheduler"
)

// Stage turns values into any number of others. Its functions may await, and any but Each may be nil.
type Stage[In, Out any] struct {
	// Each is called for each value, in order. emit awaits while the output is full.
	Each func(t *scheduler.Task, v In, emit func(Out) error) error
	// Flush is called after the last value, unless the pipeline failed.
	Flush func(t *scheduler.Task, emit func(Out) error) error
	// Close is called last, exactly once, with why the pipeline failed, or nil.
	Close func(t *scheduler.Task, cause error)
	// Watermarks bounds how far the stage runs ahead of its reader; see [Buffer].
	Watermarks Watermarks
}

// Transform returns what stage makes of from. The stage runs as a task of its own,
// which t's cancellation or end cancels. An error follows the values made before it.
func Transform[In, Out any](t *scheduler.Task, from Source[In], stage Stage[In, Out]) Source[Out] {
	s := &transformed[In, Out]{from: from, stage: stage, group: newTaskGroup(t)}
	s.output, s.misuse = NewBuffer[Out](t.Loop(), stage.Watermarks)
	if stage.Each == nil {
		s.misuse = errors.New("backpressure: the stage's Each function is nil")
	}
	s.misuse = cmp.Or(s.misuse, mayAwait(t))
	if s.misuse == nil {
		s.unwatch = whenDone(s.group.ctx, t.Loop(), func() { s.output.drop(context.Cause(s.group.ctx)) })
		s.group.start(s.run, s.output.Close)
	}
	return s
}

type transformed[In, Out any] struct {
	from    Source[In]
	stage   Stage[In, Out]
	output  *Buffer[Out]
	group   *taskGroup
	unwatch func() bool
	misuse  error
}

func (s *transformed[In, Out]) run(t *scheduler.Task) error {
	emit := func(v Out) error { return s.output.Send(t, v) }
	err := pump(t, s.from, func(t *scheduler.Task, v In) error { return s.stage.Each(t, v, emit) })
	if err != nil || s.stage.Flush == nil {
		return err
	}
	return s.stage.Flush(t, emit)
}

func (s *transformed[In, Out]) Next(t *scheduler.Task) (v Out, err error) {
	if s.misuse != nil {
		return v, s.misuse
	}
	return s.output.Next(t)
}

func (s *transformed[In, Out]) Stop(t *scheduler.Task, cause error) {
	if mayAwait(t) != nil {
		return
	}
	defer s.from.Stop(t, cause)
	if s.misuse == nil {
		s.unwatch()
		s.output.Stop(t, cause)
	}
	s.group.cancel(cause)
	s.group.join(t)
	if s.stage.Close != nil {
		s.stage.Close(t, cause)
	}
}
