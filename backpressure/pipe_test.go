package backpressure_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/property"
	"github.com/rota/rota/scheduler"
)

// TestAnyPipelineKeepsOrderAndClosesEachStageOnce breaks random pipelines at a random place.
func TestAnyPipelineKeepsOrderAndClosesEachStageOnce(t *testing.T) {
	property.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkPipeline) })
}

func checkPipeline(t *rapid.T) {
	const count = 30
	stages := rapid.SliceOfN(rapid.SampledFrom([]string{"map", "transform"}), 0, 4).Draw(t, "stages")
	width := rapid.IntRange(1, 5).Draw(t, "width")
	delays := rapid.SliceOfN(rapid.IntRange(0, 3), 7, 7).Draw(t, "delays")
	fault := rapid.SampledFrom([]string{"none", "error", "panic", "exit", "eof", "cancel", "source", "end"}).Draw(t, "fault")
	faultyStage, faultyValue := rapid.IntRange(0, len(stages)).Draw(t, "stage"), rapid.IntRange(0, count-1).Draw(t, "value")

	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	trip := func(stage, v int) error {
		switch {
		case stage != faultyStage || v != faultyValue:
		case fault == "error":
			return errBoom
		case fault == "eof":
			return io.EOF
		case fault == "panic":
			panic("boom")
		case fault == "exit":
			runtime.Goexit()
		case fault == "cancel":
			cancel(errBoom)
		}
		return nil
	}
	source, sink := countTo(count), &collector[int]{delay: time.Duration(delays[0]) * time.Millisecond}
	sink.accept = func(v int) error {
		if ahead := source.next - v; ahead > 1+len(stages)*(width+1) {
			t.Errorf("the source is %d values ahead", ahead)
		}
		return trip(len(stages), v)
	}
	switch fault {
	case "source":
		source.count, source.end = faultyValue, errBoom
	case "end":
		sink.endErr = errBoom
	}

	working, closes := 0, []error(nil)
	err := runTask(func(task *scheduler.Task) error {
		return task.With(ctx, func() error {
			var from backpressure.Source[int] = source
			for i, kind := range stages {
				work := func(t *scheduler.Task, v int) (int, error) {
					working++
					defer func() { working-- }()
					if err := t.Sleep(time.Duration(delays[(i+v)%len(delays)]) * time.Millisecond); err != nil {
						return 0, err
					}
					return v, trip(i, v)
				}
				if kind == "map" {
					from = backpressure.Map(task, from, width, work)
					continue
				}
				from = backpressure.Transform(task, from, backpressure.Stage[int, int]{
					Watermarks: backpressure.Watermarks{High: width},
					Close:      func(_ *scheduler.Task, cause error) { closes = append(closes, cause) },
					Each: func(t *scheduler.Task, v int, emit func(int) error) error {
						if _, err := work(t, v); err != nil {
							return err
						}
						return emit(v)
					},
				})
			}
			defer func() {
				if working > 0 {
					t.Errorf("%d calls outlived the pipeline", working)
				}
			}()
			return backpressure.Pipe(task, from, sink)
		})
	})

	_, crashed := errors.AsType[*scheduler.PanicError](err)
	if reported := map[string]bool{
		"none": err == nil, "panic": crashed, "exit": crashed, "eof": errors.Is(err, io.ErrUnexpectedEOF),
	}; !reported[fault] && (fault == "none" || !errors.Is(err, errBoom)) {
		t.Fatalf("the result is %v", err)
	}
	for i, v := range sink.values {
		if v != i {
			t.Fatalf("out of order: %v", sink.values)
		}
	}
	if want := map[string]int{"none": count, "end": count, "source": faultyValue}[fault]; len(sink.values) < want {
		t.Fatalf("%d values arrived, want %d", len(sink.values), want)
	}
	transforms := len(slices.DeleteFunc(slices.Clone(stages), func(kind string) bool { return kind == "map" }))
	if len(source.stops) != 1 || len(sink.ends) != 1 || len(closes) != transforms {
		t.Fatalf("stops %v, closes %v, ends %v", source.stops, closes, sink.ends)
	}
	if fault != "end" {
		closes = append(closes, sink.ends...)
	}
	for _, cause := range append(closes, source.stops...) {
		if (cause == nil) != (err == nil) || !crashed && !errors.Is(err, cause) && err != nil {
			t.Fatalf("a stage was closed with %v, and the result is %v", cause, err)
		}
	}
}

func TestMapOverlapsItsCallsUpToTheLimit(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		start, sink := time.Now(), new(collector[string])
		slowly := func(t *scheduler.Task, p []byte) (string, error) {
			err := t.Sleep(time.Second)
			return string(p), err
		}
		wantErr(t, backpressure.Pipe(task, backpressure.Map(task, lending("a", "b", "c", "d", "e", "f", "g"), 3, slowly), sink), nil)
		if took := time.Since(start); took != 3*time.Second || !slices.Equal(sink.values, []string{"a", "b", "c", "d", "e", "f", "g"}) {
			t.Errorf("got %q in %v", sink.values, took)
		}
	})
}

func TestMapFailsWithoutWaitingForEarlierCalls(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		start := time.Now()
		failSecond := func(t *scheduler.Task, v int) (int, error) {
			if v == 1 {
				return 0, errBoom
			}
			return v, t.Sleep(time.Hour)
		}
		if wantErr(t, backpressure.Pipe(task, backpressure.Map(task, countTo(9), 4, failSecond), new(collector[int])), errBoom); time.Since(start) > 0 {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}

func TestPipelineThatNeverWaitsLeavesTheLoopFree(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		ticked := false
		task.Loop().SetTimeout(5*time.Millisecond, func() { ticked = true })
		wantErr(t, backpressure.Pipe(task, countTo(1000), backpressure.SinkFunc[int](func(*scheduler.Task, int) error {
			if time.Sleep(100 * time.Microsecond); ticked {
				return errBoom
			}
			return nil
		})), errBoom)
	})
}

func TestMisconfiguredStageFailsItsPipeline(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		source := countTo(1)
		each := func(_ *scheduler.Task, v int, emit func(int) error) error { return emit(v) }
		for _, stage := range []backpressure.Source[int]{
			backpressure.Map(task, source, 0, func(*scheduler.Task, int) (int, error) { return 0, nil }),
			backpressure.Transform(task, source, backpressure.Stage[int, int]{}),
			backpressure.Transform(task, source, backpressure.Stage[int, int]{Each: each, Watermarks: backpressure.Watermarks{High: -1}}),
		} {
			if backpressure.Pipe(task, stage, new(collector[int])) == nil {
				t.Error("there was no error")
			}
		}
		if len(source.stops) != 3 {
			t.Errorf("the source was stopped with %v", source.stops)
		}
	})
}

type duplex struct {
	*counter
	*collector[int]
}

func TestSpliceOutlastsOneDirectionAndFailsBoth(t *testing.T) {
	for _, failure := range []error{nil, errBoom} {
		inTask(t, func(t *testing.T, task *scheduler.Task) {
			a, b := duplex{countTo(2), &collector[int]{delay: time.Second}}, duplex{countTo(9), &collector[int]{endErr: failure}}
			wantErr(t, backpressure.Splice(task, a, b), failure)
			if want := map[error]int{nil: 9}[failure]; len(a.values) != want || len(b.values) != 2 {
				t.Errorf("a got %v, and b %v", a.values, b.values)
			}
			for _, causes := range [][]error{a.stops, a.ends, b.stops} {
				if len(causes) != 1 || !errors.Is(causes[0], failure) {
					t.Errorf("closed with %v, want %v once", causes, failure)
				}
			}
		})
	}
}
