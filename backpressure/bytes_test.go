package backpressure_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/property"
	"github.com/rota/rota/scheduler"
)

func TestLinesAreAsBufioFindsThemHoweverTheyAreCut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		const limit = 4
		pieces := rapid.SliceOf(rapid.StringMatching(`[ab\r\n\n]{0,5}`)).Draw(t, "pieces")
		var want []string
		var wantErr error
		for scanner := bufio.NewScanner(strings.NewReader(strings.Join(pieces, ""))); wantErr == nil && scanner.Scan(); {
			if len(scanner.Text()) > limit {
				wantErr = backpressure.ErrLineTooLong
			} else {
				want = append(want, scanner.Text())
			}
		}
		sink := new(collector[string])
		err := runTask(func(t *scheduler.Task) error {
			return backpressure.Pipe(t, backpressure.Lines(lending(pieces...), limit), sink)
		})
		if !errors.Is(err, wantErr) || !slices.Equal(sink.values, want) {
			t.Fatalf("got %q, %v; want %q, %v", sink.values, err, want, wantErr)
		}
	})
}

func TestLineThatAnErrorCutShortIsWithheld(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		broken, sink := iotest.DataErrReader(io.MultiReader(strings.NewReader("100\n10"), iotest.ErrReader(errBoom))), new(collector[string])
		wantErr(t, backpressure.Pipe(task, backpressure.Lines(backpressure.FromReader(broken, nil), 80), sink), errBoom)
		if !slices.Equal(sink.values, []string{"100"}) {
			t.Errorf("got %q", sink.values)
		}
	})
}

func TestEncodersAndDecodersWorkOnStreams(t *testing.T) {
	text := strings.Repeat("all work and no play ", 20_000)
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		var packed bytes.Buffer
		sink := backpressure.FromWriter(bufio.NewWriter(&packed), nil)
		encoder := gzip.NewWriter(backpressure.NewWriter(task, sink))
		_, err := io.WriteString(encoder, text)
		wantErr(t, errors.Join(err, encoder.Close(), sink.End(task, nil)), nil)

		source := backpressure.FromReader(iotest.HalfReader(&packed), nil)
		defer source.Stop(task, nil)
		decoder, err := gzip.NewReader(backpressure.NewReader(task, source))
		wantErr(t, err, nil)
		if got, err := io.ReadAll(decoder); err != nil || string(got) != text {
			t.Errorf("got %d of %d bytes: %v", len(got), len(text), err)
		}

		pieces := lending("ab", "", "cde")
		defer pieces.Stop(task, nil)
		wantErr(t, iotest.TestReader(backpressure.NewReader(task, pieces), []byte("abcde")), nil)
	})
}

func TestCancellationEndsABlockedCallAndTellsTheOtherSide(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		briefly := func(from backpressure.Source[[]byte], to backpressure.Sink[[]byte]) {
			ctx, cancel := context.WithTimeoutCause(task.Context(), time.Second, errBoom)
			defer cancel()
			wantErr(t, task.With(ctx, func() error { return backpressure.Pipe(task, from, to) }), context.DeadlineExceeded)
		}
		r, w := io.Pipe()
		briefly(backpressure.FromReader(r, nil), new(collector[[]byte]))
		_, err := w.Write([]byte("x"))
		wantErr(t, err, errBoom)

		r, w = io.Pipe()
		briefly(lending("x"), backpressure.FromWriter(w, nil))
		_, err = r.Read(make([]byte, 1))
		wantErr(t, err, errBoom)
	})
}

type failingCloser struct {
	io.Writer
	closes int
}

func (c *failingCloser) Close() error {
	c.closes++
	return errBoom
}

func TestFailedCloseFailsThePipeline(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		disk := &failingCloser{Writer: io.Discard}
		if wantErr(t, backpressure.Pipe(task, lending("x"), backpressure.FromWriter(disk, nil)), errBoom); disk.closes != 1 {
			t.Errorf("it was closed %d times", disk.closes)
		}
	})
}

// slowEncoder must not be closed during a write.
type slowEncoder struct{ writing, closedMeanwhile atomic.Bool }

func (e *slowEncoder) Write(p []byte) (int, error) {
	e.writing.Store(true)
	defer e.writing.Store(false)
	time.Sleep(time.Minute)
	return len(p), nil
}

func (e *slowEncoder) Close() error {
	e.closedMeanwhile.Store(e.writing.Load())
	return nil
}

func TestCancellationWaitsForItsOwnWriteButNotForThePool(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		pool, err := scheduler.NewPool(scheduler.PoolConfig{Size: 1})
		wantErr(t, err, nil)
		briefly := func(t *scheduler.Task, w io.Writer) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return t.With(ctx, func() error { return backpressure.Pipe(t, lending("x"), backpressure.FromWriter(w, pool)) })
		}
		start, encoder := time.Now(), new(slowEncoder)
		running := spawn(task, func(t *scheduler.Task) error { return briefly(t, encoder) })
		wantErr(t, task.Sleep(time.Second), nil)
		if wantErr(t, briefly(task, new(slowEncoder)), context.DeadlineExceeded); time.Since(start) != 2*time.Second {
			t.Errorf("a queued write gave up after %v", time.Since(start))
		}
		if wantErr(t, running(), context.DeadlineExceeded); encoder.closedMeanwhile.Load() {
			t.Error("the writer was closed during a write")
		}
	})
}

// taggedContext cannot be compared with ==.
type taggedContext struct {
	context.Context
	tags []string
}

func TestStagesWorkUnderAContextThatCannotBeCompared(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		wantErr(t, task.With(taggedContext{Context: task.Context(), tags: []string{"upload"}}, func() error {
			input := backpressure.FromReader(strings.NewReader(strings.Repeat("x", 200<<10)), nil)
			return backpressure.Pipe(task, input, backpressure.FromWriter(io.Discard, nil))
		}), nil)
	})
}
