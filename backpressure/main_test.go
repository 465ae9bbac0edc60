package backpressure_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

var errBoom = errors.New("boom")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// runTask runs fn on a new loop, and returns its error or panic.
func runTask(fn func(*scheduler.Task) error) error {
	l, err := scheduler.New(scheduler.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	scheduler.Go(context.Background(), l, func(t *scheduler.Task) (int, error) { return 0, fn(t) }).
		OnSettled(func(_ int, result error) { err = result })
	stopped := l.Run(context.Background())
	return errors.Join(err, stopped)
}

// inTask runs fn on a virtual clock.
func inTask(t *testing.T, fn func(*testing.T, *scheduler.Task)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		wantErr(t, runTask(func(task *scheduler.Task) error { fn(t, task); return nil }), nil)
	})
}

func wantErr(t *testing.T, got, want error) {
	if t.Helper(); !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

// counter is a source of 0, 1, 2 and so on, which then gives end.
type counter struct {
	next, count int
	end         error
	stops       []error
}

func countTo(n int) *counter { return &counter{count: n, end: io.EOF} }

func (c *counter) Next(*scheduler.Task) (int, error) {
	if c.next == c.count {
		return 0, c.end
	}
	c.next++
	return c.next - 1, nil
}

func (c *counter) Stop(_ *scheduler.Task, cause error) { c.stops = append(c.stops, cause) }

// collector is a sink that takes delay for each value, and then asks accept, if that is set.
type collector[T any] struct {
	delay  time.Duration
	accept func(T) error
	endErr error
	values []T
	ends   []error
}

func (c *collector[T]) Send(t *scheduler.Task, v T) error {
	err := t.Sleep(c.delay)
	if err == nil && c.accept != nil {
		err = c.accept(v)
	}
	if err == nil {
		c.values = append(c.values, v)
	}
	return err
}

func (c *collector[T]) End(_ *scheduler.Task, cause error) error {
	c.ends = append(c.ends, cause)
	return c.endErr
}

// lending yields the pieces in one reused slice, as a connection does.
func lending(pieces ...string) backpressure.Source[[]byte] {
	return backpressure.FromSeq(func(yield func([]byte) bool) {
		var shared []byte
		for _, piece := range pieces {
			if shared = append(shared[:0], piece...); !yield(shared) {
				return
			}
			clear(shared)
		}
	})
}

func newBuffer[T any](t *testing.T, task *scheduler.Task, marks backpressure.Watermarks) *backpressure.Buffer[T] {
	b, err := backpressure.NewBuffer[T](task.Loop(), marks)
	wantErr(t, err, nil)
	return b
}

func spawn(task *scheduler.Task, fn func(*scheduler.Task) error) (result func() error) {
	future := scheduler.Go(task.Context(), task.Loop(), func(t *scheduler.Task) (int, error) { return 0, fn(t) })
	return func() error {
		_, err := future.Await(task)
		return err
	}
}
