package backpressure_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

func wantAdvice(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "another goroutine") {
		t.Errorf("%s: got %v, want advice", what, err)
	}
}

func TestAnotherGoroutineGetsAdviceFromEachStageAndConsumesNothing(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		type source = backpressure.Source[string]
		input := func() source { return backpressure.Lines(backpressure.FromReader(strings.NewReader("a\nb"), nil), 10) }
		for name, stage := range map[string]func() source{
			"Lines": input,
			"Map": func() source {
				return backpressure.Map(task, input(), 1, func(_ *scheduler.Task, v string) (string, error) { return v, nil })
			},
			"Transform": func() source {
				each := func(_ *scheduler.Task, v string, emit func(string) error) error { return emit(v) }
				return backpressure.Transform(task, input(), backpressure.Stage[string, string]{Each: each})
			},
		} {
			from, to := stage(), new(collector[string])
			wantErr(t, task.Offload(func(context.Context) error {
				_, err := from.Next(task)
				wantAdvice(t, name, err)
				_, err = stage().Next(task)
				wantAdvice(t, "a new "+name, err)
				wantAdvice(t, "Pipe", backpressure.Pipe(task, from, to))
				from.Stop(task, nil)
				return nil
			}), nil)
			wantErr(t, backpressure.Pipe(task, from, to), nil)
			if !slices.Equal(to.values, []string{"a", "b"}) {
				t.Errorf("%s then gave %q", name, to.values)
			}
		}
	})
}

func TestBufferThatLostAnotherGoroutinesWriteDoesNotEndAsWhole(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		for _, writes := range []bool{false, true} {
			b := newBuffer[int](t, task, backpressure.Watermarks{})
			go func() {
				if writes {
					_, err := b.Write(1)
					wantAdvice(t, "Write", err)
				}
				b.Close(nil)
			}()
			if _, err := b.Next(task); writes {
				wantAdvice(t, "Next", err)
			} else {
				wantErr(t, err, io.EOF)
			}
		}
	})
}

func TestFromSeqWorksOnALockedThread(t *testing.T) {
	sink := new(collector[int])
	err := runTask(func(t *scheduler.Task) error {
		early := backpressure.FromSeq(slices.Values([]int{1}))
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		late := backpressure.FromSeq(func(yield func(int) bool) {
			yield(2)
			panic(errBoom)
		})
		return errors.Join(backpressure.Pipe(t, early, sink), backpressure.Pipe(t, late, sink))
	})
	if !errors.Is(err, errBoom) || !slices.Equal(sink.values, []int{1, 2}) {
		t.Errorf("got %v, %v", sink.values, err)
	}
}
