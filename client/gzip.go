package client

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/scheduler"
)

// inflatePiece is how much is inflated between two checkpoints.
const inflatePiece = 32 << 10

var inflaters = sync.Pool{New: func() any { return new(gzip.Reader) }}

func gzipError(err error) error {
	return fmt.Errorf("%w: its gzip is damaged: %w", ErrMalformed, err)
}

// inflateWhole is a sliced job.
func inflateWhole(t *scheduler.Task, body []byte, limit int) ([]byte, error) {
	reader := inflaters.Get().(*gzip.Reader)
	defer inflaters.Put(reader)
	var whole bytes.Buffer
	err := reader.Reset(bytes.NewReader(body))
	for err == nil {
		_, err = io.CopyN(&whole, reader, inflatePiece)
		switch {
		case whole.Len() > limit:
			return nil, ErrTooLarge
		case whole.Len() > inflatePiece && !budget.Fits(whole.Len()):
			return nil, budget.ErrExhausted
		}
		if err := t.Checkpoint(); err != nil {
			return nil, err
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, gzipError(err)
	}
	return whole.Bytes(), nil
}

// inflater undoes the gzip of a streamed reply.
type inflater struct {
	next   func(*scheduler.Task) ([]byte, error)
	task   *scheduler.Task // the one that is reading
	unread []byte
	err    error // next's
	reader *gzip.Reader
	out    []byte
}

func (f *inflater) Read(p []byte) (int, error) {
	if len(f.unread) == 0 && f.err == nil {
		f.unread, f.err = f.next(f.task)
	}
	if len(f.unread) == 0 {
		return 0, f.err
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *inflater) Next(t *scheduler.Task) (_ []byte, err error) {
	n := 0
	f.task, err = t, t.Checkpoint()
	if err != nil {
		return nil, err
	}
	if f.reader == nil {
		f.reader, f.out = new(gzip.Reader), make([]byte, inflatePiece)
		_ = f.reader.Reset(f) // Read repeats its error
	}
	for n == 0 && err == nil {
		n, err = f.reader.Read(f.out)
	}
	switch {
	case n > 0:
		return f.out[:n:n], nil
	case errors.Is(err, f.err):
		return nil, err
	default:
		return nil, gzipError(err)
	}
}
