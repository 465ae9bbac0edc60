package backpressure

import (
	"io"

	"github.com/rota/rota/scheduler"
)

// NewReader returns from as a reader, for a decoder such as encoding/csv. Its Read
// awaits, as a sliced job, so only t's own code may call it. The caller still stops from.
func NewReader(t *scheduler.Task, from Source[[]byte]) io.Reader { return &reader{task: t, from: from} }

type reader struct {
	task   *scheduler.Task
	from   Source[[]byte]
	unread []byte
}

func (r *reader) Read(p []byte) (int, error) {
	for len(p) > 0 {
		if err := r.task.Checkpoint(); err != nil {
			return 0, err
		}
		if len(r.unread) > 0 {
			break
		}
		data, err := r.from.Next(r.task)
		if err != nil {
			return 0, err
		}
		r.unread = data
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// NewWriter returns to as a writer, for an encoder such as compress/gzip. Its Write
// awaits, as a sliced job, so only t's own code may call it. The caller still ends to.
func NewWriter(t *scheduler.Task, to Sink[[]byte]) io.Writer { return writer{t, to} }

type writer struct {
	task *scheduler.Task
	to   Sink[[]byte]
}

func (w writer) Write(p []byte) (int, error) {
	if err := w.task.Checkpoint(); err != nil {
		return 0, err
	}
	if err := w.to.Send(w.task, p); err != nil {
		return 0, err
	}
	return len(p), nil
}
