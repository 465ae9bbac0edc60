package backpressure

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const readSize = 64 << 10

// FromReader returns a source that reads r on pool. If that is nil, a regular [os.File] is read on
// the pool for files, and anything else as by [scheduler.Offload]. A read that blocks keeps its place in its pool.
//
// If r is an [io.Closer], Stop closes it. Cancellation waits for a read, unless r is a
// file, a network connection or an [io.Pipe]: those are closed to end it.
func FromReader(r io.Reader, pool *scheduler.Pool) Source[[]byte] {
	s := &readerSource{reader: r, blocking: blocking{pool: pool}}
	s.closer, _ = r.(io.Closer)
	s.unexamined, _ = r.(*os.File)
	return s
}

type readerSource struct {
	blocking
	reader io.Reader
	lent   *buffer.Bytes
	memory memAccount
	err    error // follows what was read with it
}

func (s *readerSource) Next(t *scheduler.Task) ([]byte, error) {
	if err := mayAwait(t); err != nil {
		return nil, err
	}
	s.endLoan(t)
	if s.err != nil {
		return nil, s.err
	}
	var data []byte
	s.err = s.call(t, func() error {
		s.lent = buffer.Get(budget.Piece(readSize))
		n, err := s.reader.Read(s.lent.B[:cap(s.lent.B)])
		data = s.lent.B[:n:n]
		return err
	})
	if len(data) == 0 {
		s.endLoan(t)
		return nil, s.err
	}
	s.memory.set(t, cap(s.lent.B))
	return data, nil
}

func (s *readerSource) endLoan(t *scheduler.Task) {
	s.memory.account.Release()
	switch {
	case s.lent == nil:
	case tasks.Core(t.Loop()).Debug():
		buffer.Poison(s.lent.B[:cap(s.lent.B)]) // and not reused, or the next read would hide that
	default:
		s.lent.Put()
	}
	s.lent = nil
}

func (s *readerSource) Stop(t *scheduler.Task, cause error) {
	if mayAwait(t) != nil {
		return
	}
	s.endLoan(t)
	s.memory.release()
	_ = s.finish(t, closings, cause) // nothing that was read can be lost
}

// FromWriter returns a sink that writes to w on pool. Each Send is one Write, so gather
// small values first. A nil pool, and cancellation, are as for [FromReader].
//
// End flushes w if it has a Flush method, as a [bufio.Writer] does, and closes it if it is an [io.Closer].
//
// With a cause, or after a failed Send, End does neither, since closing an encoder or an upload
// would complete it. It releases only a file, a connection, which TCP resets, or a writer with a
// CloseWithError method, which gets the cause. Give that method to a writer of your own that must be released.
func FromWriter(w io.Writer, pool *scheduler.Pool) Sink[[]byte] {
	s := &writerSink{writer: w, blocking: blocking{pool: pool}}
	s.closer, _ = w.(io.Closer)
	s.unexamined, _ = w.(*os.File)
	return s
}

type writerSink struct {
	blocking
	writer  io.Writer
	failed  error       // the first Send that did, which may have left a gap
	misused atomic.Bool // a Send was refused, as it came from outside its task
}

func (s *writerSink) Send(t *scheduler.Task, p []byte) error {
	if err := mayAwait(t); err != nil {
		s.misused.Store(true)
		return err
	}
	err := s.call(t, func() error {
		_, err := s.writer.Write(p)
		return err
	})
	s.failed = cmp.Or(s.failed, err)
	return err
}

func (s *writerSink) End(t *scheduler.Task, cause error) (err error) {
	if err := mayAwait(t); err != nil {
		return err
	}
	if cause == nil {
		err = s.failed
	}
	if cmp.Or(cause, err) == nil && s.misused.Load() {
		err = errOffLoop
	}
	if flusher, ok := s.writer.(interface{ Flush() error }); ok && cmp.Or(cause, err) == nil {
		err = s.call(t, flusher.Flush)
	}
	cause = cmp.Or(cause, err)
	if cause != nil && !closeOnlyReleases(s.closer) {
		s.closer = nil
	}
	pool := closings
	if cause == nil && !s.interruptible() {
		pool = nil // completing an encoder or an upload can wait on a peer, so it runs as by Offload
	}
	return cmp.Or(err, s.finish(t, pool, cause))
}

// blocking is a reader or writer that is used on a pool.
type blocking struct {
	pool       *scheduler.Pool
	unexamined *os.File  // until its kind has chosen the pool
	closer     io.Closer // may be nil
	closing    sync.Once
	closeErr   error
}

func (b *blocking) call(t *scheduler.Task, fn func() error) error {
	if b.unexamined != nil && b.pool == nil {
		b.choosePool(t)
	}
	ctx := t.Context()
	if b.interruptible() {
		defer context.AfterFunc(ctx, func() { b.close(context.Cause(ctx)) })()
	}
	err := tasks.CarryOn(ctx, t, b.pool, fn)
	if err != nil {
		return cmp.Or(t.Err(), err)
	}
	return nil
}

// choosePool bounds the calls on a regular file, as each holds a thread. Other files may wait on a peer, and would starve those.
func (b *blocking) choosePool(t *scheduler.Task) {
	file := b.unexamined
	b.unexamined = nil
	var info os.FileInfo
	err := tasks.CarryOn(context.Background(), t, closings, func() (err error) {
		info, err = file.Stat()
		return err
	})
	if err == nil && info.Mode().IsRegular() {
		b.pool = tasks.FilePool(t.Loop())
	}
}

// interruptible reports whether Close is safe during a call. An encoder's, for one, is not.
func (b *blocking) interruptible() bool {
	switch b.closer.(type) {
	case interface{ SetDeadline(time.Time) error }, *io.PipeReader, *io.PipeWriter:
		return true
	default:
		return false
	}
}

// closings keeps the start and the end of a pipeline from waiting behind the calls of a busy pool.
var closings, _ = scheduler.NewPool(scheduler.PoolConfig{Name: "rota/closing"})

func (b *blocking) finish(t *scheduler.Task, pool *scheduler.Pool, cause error) error {
	if b.closer == nil {
		return nil
	}
	return tasks.CarryOn(context.Background(), t, pool, func() error {
		b.close(cause)
		return b.closeErr
	})
}

func (b *blocking) close(cause error) {
	b.closing.Do(func() { b.closeErr = closeWith(b.closer, cause) })
}
