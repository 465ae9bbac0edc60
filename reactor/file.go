package reactor

import (
	"context"
	"os"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

// OpenFile awaits the opening of a file, and returns its bytes as a source. Stopping
// that closes the file. All of it happens on the blocking pool; for another pool
// or other flags, use [backpressure.FromReader].
func OpenFile(t *scheduler.Task, path string) (backpressure.Source[[]byte], error) {
	file, err := scheduler.Offload(t, func(context.Context) (*os.File, error) { return os.Open(path) })
	if err != nil {
		return nil, err
	}
	return backpressure.FromReader(file, nil), nil
}

// CreateFile is [OpenFile] for writing: it creates or empties a file, and returns it as a
// sink. Ending that closes the file. If a pipeline fails, what it wrote stays.
func CreateFile(t *scheduler.Task, path string) (backpressure.Sink[[]byte], error) {
	file, err := scheduler.Offload(t, func(context.Context) (*os.File, error) { return os.Create(path) })
	if err != nil {
		return nil, err
	}
	return backpressure.FromWriter(file, nil), nil
}
