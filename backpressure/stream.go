package backpressure

import (
	"io"
	"iter"

	"github.com/rota/rota/internal/loop/coro"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Source yields values at the pace of its reader.
type Source[T any] interface {
	// Next awaits the next value. After the last, it returns [io.EOF] itself.
	Next(t *scheduler.Task) (T, error)
	// Stop releases the source, even if t is cancelled. It is the last call. cause
	// is why the pipeline failed, or nil.
	Stop(t *scheduler.Task, cause error)
}

// Sink takes values at its own pace.
type Sink[T any] interface {
	// Send awaits room for v, and takes it.
	Send(t *scheduler.Task, v T) error
	// End releases the sink, even if t is cancelled. It is the last call. If cause
	// is nil, the values were complete, and End awaits and reports their delivery.
	End(t *scheduler.Task, cause error) error
}

// Duplex is both ends, as a connection is.
type Duplex[T any] interface {
	Source[T]
	Sink[T]
}

// SinkFunc is a function as a [Sink] that has nothing to release. It may await.
type SinkFunc[T any] func(t *scheduler.Task, v T) error

// Send calls f.
func (f SinkFunc[T]) Send(t *scheduler.Task, v T) error { return f(t, v) }

// End does nothing.
func (SinkFunc[T]) End(*scheduler.Task, error) error { return nil }

// FromSeq returns a source of the values of seq, which runs on the loop and must neither block nor await.
func FromSeq[T any](seq iter.Seq[T]) Source[T] {
	var s seqSource[T]
	coro.Switch(func() { s.next, s.stop = iter.Pull(seq) })
	return s
}

type seqSource[T any] struct {
	next func() (T, bool)
	stop func()
}

func (s seqSource[T]) Next(*scheduler.Task) (v T, err error) {
	ok := false
	coro.Switch(func() { v, ok = s.next() })
	if !ok {
		return v, io.EOF
	}
	return v, nil
}

func (s seqSource[T]) Stop(*scheduler.Task, error) { coro.Switch(s.stop) }

// mayAwait fails, and logs the mistake, unless the caller is t's own code. It must come before a stream's state is touched.
func mayAwait(t *scheduler.Task) error { return tasks.MayAwait(t) }

// isEnd takes only io.EOF itself for the end: wrapped, it reports some other input that was cut short.
func isEnd(err error) bool { return err == io.EOF } //nolint:errorlint // see above

// failure keeps a stage's io.EOF from passing for the end of its values.
func failure(err error) error {
	if isEnd(err) {
		return io.ErrUnexpectedEOF
	}
	return err
}
