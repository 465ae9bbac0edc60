package reactor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor/internal/replace"
	"github.com/rota/rota/scheduler"
)

// OpenFile awaits the opening of a file, and returns its bytes as a source. Stopping
// that closes the file. A regular file is opened and read on the pool for files; for
// another pool or other flags, use [backpressure.FromReader].
func OpenFile(t *scheduler.Task, path string) (backpressure.Source[[]byte], error) {
	open := func(context.Context) (*os.File, error) { return os.Open(path) }
	pool := tasks.FilePool(t.Loop())
	file, err := scheduler.OffloadTo(t, pool, func(ctx context.Context) (*os.File, error) {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, replace.ErrSpecial
		}
		return open(ctx)
	})
	if errors.Is(err, replace.ErrSpecial) { // a named pipe waits for its writer
		pool = nil
		file, err = scheduler.Offload(t, open)
	}
	if err != nil {
		return nil, err
	}
	return backpressure.FromReader(file, pool), nil
}

// CreateFile is [OpenFile] for writing. The file is created, or its content replaced, only when
// the sink is ended with no cause and no failed Send; End then awaits the disk. Otherwise path stays
// as it was, and nothing else is left, even if the sink is never ended.
//
// It fails where [os.Create] would. Links are followed, and a file that exists keeps its
// mode, its owner and its other names. A device or a pipe, such as /dev/stdout, is written directly.
func CreateFile(t *scheduler.Task, path string) (backpressure.Sink[[]byte], error) {
	pool := tasks.FilePool(t.Loop())
	file, err := scheduler.OffloadTo(t, pool, func(context.Context) (*replace.File, error) { return replace.Create(path) })
	if errors.Is(err, replace.ErrSpecial) {
		return createSpecial(t, path)
	}
	if err != nil {
		return nil, err
	}
	s := &fileSink{Sink: backpressure.FromWriter(file, pool), file: file}
	s.cleanup = runtime.AddCleanup(s, func(file *replace.File) { go file.Discard() }, file)
	scheduler.Go(t.Context(), t.Loop(), s.unlinkIfForgotten)
	return s, nil
}

func createSpecial(t *scheduler.Task, path string) (backpressure.Sink[[]byte], error) {
	file, err := scheduler.Offload(t, func(context.Context) (*os.File, error) { return os.Create(path) })
	if err != nil {
		return nil, err
	}
	return backpressure.FromWriter(file, nil), nil
}

type fileSink struct {
	backpressure.Sink[[]byte]
	file    *replace.File
	cleanup runtime.Cleanup // closes the file of a sink that is never ended
	ended   bool
	ending  cond.Signal
}

func (s *fileSink) End(t *scheduler.Task, cause error) error {
	if err := tasks.MayAwait(t); err != nil {
		return err
	}
	failed := s.Sink.End(t, cause)
	s.cleanup.Stop()
	s.ended = true
	s.ending.Wake()
	return onFilePool(t, func() error {
		if cmp.Or(cause, failed) == nil {
			return s.file.Commit()
		}
		s.file.Discard()
		return failed
	})
}

// unlinkIfForgotten is a task that is cancelled when the sink's maker ends. It does not discard
// the content, as another task may have taken the sink over.
func (s *fileSink) unlinkIfForgotten(t *scheduler.Task) (struct{}, error) {
	if s.ending.Until(t, func() bool { return s.ended }) == nil {
		return struct{}{}, nil
	}
	return struct{}{}, onFilePool(t, func() error {
		s.file.Unlink()
		return nil
	})
}

// onFilePool runs fn even if t is cancelled or the pool's queue is full.
func onFilePool(t *scheduler.Task, fn func() error) error {
	return tasks.CarryOn(context.Background(), t, tasks.FilePool(t.Loop()), fn)
}
