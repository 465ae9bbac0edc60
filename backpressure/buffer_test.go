package backpressure_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

func TestWriteSaysStopAndDrainFollowsAtTheLowWatermark(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		b, sink := newBuffer[[]byte](t, task, backpressure.Watermarks{High: 8, Low: 2}), &collector[[]byte]{delay: time.Second}
		var bursts, drainedAt []int
		shared := []byte{0, 0}
		produce := func() {
			written := 0
			for more := true; more && shared[0] < 10; written++ {
				more, _ = b.Write(shared)
				shared[0]++
			}
			if bursts, drainedAt = append(bursts, written), append(drainedAt, len(sink.values)); shared[0] == 10 {
				b.Close(nil)
				b.OnDrain(nil)
			}
		}
		b.OnDrain(produce)
		produce()
		wantErr(t, backpressure.Pipe(task, b, sink), nil)
		if !slices.Equal(bursts, []int{4, 3, 3}) || !slices.Equal(drainedAt, []int{0, 2, 5}) {
			t.Errorf("bursts of %v, after %v were taken", bursts, drainedAt)
		}
		for i, v := range sink.values {
			if int(v[0]) != i {
				t.Errorf("borrowed bytes were not copied: %v", sink.values)
			}
		}
	})
}

func TestProducerThatIgnoresStopMeetsTheHardLimit(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		b, written := newBuffer[int](t, task, backpressure.Watermarks{}), 0
		var err error
		for ; err == nil; written++ {
			_, err = b.Write(written)
		}
		wantErr(t, err, backpressure.ErrOverflow)
		read := 0
		wantErr(t, backpressure.Pipe(task, b, backpressure.SinkFunc[int](func(*scheduler.Task, int) error { read++; return nil })), err)
		if read != 1<<16 || written != read+1 {
			t.Errorf("%d were offered and %d read", written, read)
		}
	})
}

func TestStoppedReaderReleasesItsProducers(t *testing.T) {
	for cause, want := range map[error]error{nil: backpressure.ErrClosed, errBoom: errBoom} {
		inTask(t, func(t *testing.T, task *scheduler.Task) {
			b, source := newBuffer[int](t, task, backpressure.Watermarks{High: 2}), countTo(100)
			var told error
			b.OnDrain(func() { _, told = b.Write(0) })
			produced := spawn(task, func(t *scheduler.Task) error { return backpressure.Pipe(t, source, b) })
			wantErr(t, task.Sleep(time.Second), nil)
			b.Stop(task, cause)
			wantErr(t, produced(), want)
			wantErr(t, task.Sleep(time.Second), nil)
			if wantErr(t, told, want); source.next != 3 {
				t.Errorf("%d values were taken from the source", source.next)
			}
		})
	}
}

func useBudget(t *testing.T, bytes int64) {
	wantErr(t, backpressure.SetMemoryBudget(bytes), nil)
	t.Cleanup(func() { wantErr(t, backpressure.SetMemoryBudget(0), nil) })
}

func TestBudgetEvictsAStageWhoseSourceStalledAndNoneThatAwaitsItsReader(t *testing.T) {
	useBudget(t, 1<<20)
	part := strings.Repeat("x", 250<<10)
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		// One holds part of a line, and never gets the rest.
		silent := newBuffer[[]byte](t, task, backpressure.Watermarks{})
		wantErr(t, silent.Send(task, []byte(part)), nil)
		stalled := spawn(task, func(t *scheduler.Task) error {
			return backpressure.Pipe(t, backpressure.Lines(silent, 1<<20), new(collector[string]))
		})
		wantErr(t, task.Sleep(time.Second), nil)

		var buffers []*backpressure.Buffer[string]
		for range 3 {
			buffers = append(buffers, newBuffer[string](t, task, backpressure.Watermarks{}))
			wantErr(t, buffers[len(buffers)-1].Send(task, part), nil)
		}
		wantErr(t, stalled(), backpressure.ErrMemoryBudget)
		buffers = append(buffers, newBuffer[string](t, task, backpressure.Watermarks{}))
		wantErr(t, buffers[3].Send(task, part), nil)
		wantErr(t, task.Sleep(30*time.Second), nil)
		_, err := buffers[0].Next(task)
		wantErr(t, err, nil)
		wantErr(t, buffers[0].Send(task, part), nil)

		// A buffer that is never read again must not keep its memory for good.
		wantErr(t, task.Sleep(time.Minute), nil)
		for i, b := range buffers {
			_, err := b.Next(task)
			wantErr(t, err, map[int]error{1: backpressure.ErrMemoryBudget}[i])
		}
		if used, _ := backpressure.MemoryUse(); used != 0 {
			t.Errorf("%d bytes are still counted", used)
		}
	})
}

func TestForgottenStagesGiveBackTheirMemory(t *testing.T) {
	part := strings.Repeat("x", 20<<10)
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		var during int64
		wantErr(t, spawn(task, func(t *scheduler.Task) error {
			reader := func() backpressure.Source[[]byte] { return backpressure.FromReader(strings.NewReader(part), nil) }
			backpressure.Map(t, reader(), 2, func(_ *scheduler.Task, p []byte) ([]byte, error) { return p, nil })
			backpressure.Transform(t, reader(), backpressure.Stage[[]byte, []byte]{
				Each: func(_ *scheduler.Task, p []byte, emit func([]byte) error) error { return emit(p) },
			})
			_, err := reader().Next(t)
			if err == nil {
				err = t.Sleep(time.Second)
			}
			during, _ = backpressure.MemoryUse()
			return err
		})(), nil)
		wantErr(t, task.Sleep(time.Second), nil)
		if after, _ := backpressure.MemoryUse(); during < 3*int64(len(part)) || after != 0 {
			t.Errorf("%d bytes were counted, and %d still are", during, after)
		}
	})
}

func TestTinyBudgetIsRefused(t *testing.T) {
	if err := backpressure.SetMemoryBudget(256); err == nil || !strings.Contains(err.Error(), "256 bytes") {
		t.Errorf("got %v", err)
	}
}

func TestCloseWithEOFIsNoEnd(t *testing.T) {
	inTask(t, func(t *testing.T, task *scheduler.Task) {
		b := newBuffer[int](t, task, backpressure.Watermarks{})
		b.Close(io.EOF)
		wantErr(t, backpressure.Pipe(task, b, new(collector[int])), io.ErrUnexpectedEOF)
	})
}
