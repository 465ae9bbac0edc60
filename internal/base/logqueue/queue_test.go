package logqueue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sink is a handler that calls before for each line, and then keeps it. Read it after a flush.
type sink struct {
	slog.Handler
	before   func(slog.Record) error
	records  []slog.Record
	contexts []context.Context
	dropped  int64 // according to the reports
}

func newSink(before func(slog.Record) error) (*sink, *slog.Logger) {
	s := &sink{Handler: slog.NewTextHandler(io.Discard, nil), before: before}
	queued, _ := Wrap(slog.New(s))
	return s, queued
}

func (s *sink) Handle(ctx context.Context, record slog.Record) error {
	if err := s.before(record); err != nil {
		return err
	}
	if record.Message == droppedMessage {
		s.dropped += firstValue(record).Int64()
	} else {
		s.records, s.contexts = append(s.records, record), append(s.contexts, ctx)
	}
	return nil
}

func firstValue(record slog.Record) slog.Value { return slices.Collect(record.Attrs)[0].Value }

func heldUntil(released <-chan struct{}) func(slog.Record) error {
	return func(slog.Record) error { <-released; return nil }
}

func taking(d time.Duration) func(slog.Record) error {
	return func(slog.Record) error { time.Sleep(d); return nil }
}

func inBubbleRun(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestStuckWriterCostsOnlyTheNewestLines(t *testing.T) {
	for name, c := range map[string]struct {
		padding     string
		lines, most int
	}{"small lines": {"", 70_000, 65_536}, "large lines": {strings.Repeat("x", 1<<20), 100, 32}} {
		inBubbleRun(t, name, func(t *testing.T) {
			released, began := make(chan struct{}), time.Now()
			s, queued := newSink(heldUntil(released))
			for i := range c.lines {
				queued.Info(c.padding, "n", i)
			}
			if waited := time.Since(began); waited > 0 {
				t.Errorf("logging waited %v", waited)
			}
			close(released)
			Flush(queued)
			kept := len(s.records)
			if kept > c.most || kept < c.most*3/4 || s.dropped != int64(c.lines-kept) || Dropped(queued) != s.dropped {
				t.Errorf("of %d lines, %d were kept, %d counted as dropped and %d reported", c.lines, kept, Dropped(queued), s.dropped)
			}
			for i, record := range s.records {
				if n := firstValue(record).Int64(); n != int64(i) {
					t.Fatalf("line %d is number %d", i, n)
				}
			}
		})
	}
}

func TestBusyLoopLeavesAFastWriterSomeOfItsProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const lines = 40_000 // five times what the queue holds
	s, queued := newSink(func(slog.Record) error { return nil })
	message := strings.Repeat("x", 4<<10)
	for range lines {
		queued.Info(message)
	}
	Flush(queued)
	if len(s.records) != lines || s.dropped != 0 {
		t.Errorf("%d lines were written and %d dropped", len(s.records), s.dropped)
	}
}

func TestSlowWriterIsNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, queued := newSink(taking(time.Millisecond))
		message, waited := strings.Repeat("x", 4<<10), time.Duration(0)
		for range 100 {
			began := time.Now()
			for range 200 {
				queued.Info(message)
			}
			waited += time.Since(began)
			time.Sleep(10 * time.Millisecond)
		}
		if waited > 0 || Dropped(queued) == 0 {
			t.Errorf("logging waited %v, and dropped %d lines", waited, Dropped(queued))
		}
		time.Sleep(time.Minute)
	})
}

func TestFlushGivesUp(t *testing.T) {
	for want, eachLine := range map[time.Duration]time.Duration{flushStall: time.Minute, flushTime: time.Second} {
		inBubbleRun(t, want.String(), func(t *testing.T) {
			_, queued := newSink(taking(eachLine))
			for range 10 {
				queued.Info("line")
			}
			began := time.Now()
			Flush(queued)
			if took := time.Since(began); took != want {
				t.Errorf("it took %v", took)
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestHandlerThatFailsCostsOnlyThatLine(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":  func() error { return io.ErrClosedPipe },
		"panic":  func() error { panic("boom") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		inBubbleRun(t, name, func(t *testing.T) {
			broken := true
			s, queued := newSink(func(slog.Record) error {
				if broken {
					return fail()
				}
				return nil
			})
			queued.Info("lost")
			queued.Info("lost")
			Flush(queued)
			broken = false
			queued.Info("kept")
			Flush(queued)
			if len(s.records) != 1 || s.dropped != 2 {
				t.Errorf("%d lines were written, and %d reported as dropped", len(s.records), s.dropped)
			}
		})
	}
}

func TestLineKeepsItsTimeSourceAndContextValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		released, began := make(chan struct{}), time.Now()
		s, queued := newSink(heldUntil(released))
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
		queued.InfoContext(ctx, "line", "error", fmt.Errorf("wrapped: %w", io.EOF))
		cancel()
		time.Sleep(time.Minute)
		close(released)
		Flush(queued)
		record, ctx := s.records[0], s.contexts[0]
		if !record.Time.Equal(began) || !strings.HasSuffix(record.Source().File, "queue_test.go") || ctx.Value(key{}) != "value" || ctx.Err() != nil {
			t.Errorf("got the time %v, the source %v and the context %v", record.Time, record.Source(), ctx)
		}
		if err, _ := firstValue(record).Any().(error); !errors.Is(err, io.EOF) {
			t.Errorf("the error is %v", err)
		}
	})
}

type counter struct{ N int }

func (c *counter) Error() string { return fmt.Sprint("at ", c.N) }

type valuer struct{ *counter }

func (v valuer) LogValue() slog.Value {
	return slog.GroupValue(slog.Any("inner", &v.N), slog.Int("n", v.N))
}

func TestQueuedValuesLookAsTheyDidWhenLogged(t *testing.T) {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}}
	for name, format := range map[string]func(io.Writer) slog.Handler{
		"text": func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, options) },
		"JSON": func(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, options) },
		"unknown": func(w io.Writer) slog.Handler {
			return slog.NewMultiHandler(slog.NewTextHandler(w, options), slog.NewJSONHandler(w, options))
		},
	} {
		inBubbleRun(t, name, func(t *testing.T) {
			count, raw, table, addr := &counter{1}, []byte("a b"), map[string]string{"k": "<v>"}, &net.TCPAddr{IP: net.IPv4(10, 0, 0, 1), Port: 1}
			attrs := []any{
				"error", count, "valuer", valuer{count}, "bytes", raw, "map", table, "addr", addr, "ip", addr.IP, "nil", nil,
				"plain", counter{2}, "level", slog.LevelWarn, slog.Group("group", "map", table),
			}
			var want, got strings.Builder
			slog.New(format(&want)).With("with", table).WithGroup("g").Info("line", attrs...)

			queued, flush := Wrap(slog.New(format(&got)))
			q := queueOf(queued)
			q.writing = true // so that the line waits
			queued.With("with", table).WithGroup("g").Info("line", attrs...)
			count.N, raw[0], table["k"], addr.Port, addr.IP[15] = 9, 'z', "changed", 9, 9
			go q.write()
			flush()
			if got.String() != want.String() {
				t.Errorf("got  %swant %s", &got, &want)
			}
		})
	}
}

func TestValueThatPanicsCostsOnlyItself(t *testing.T) {
	var out strings.Builder
	queued, flush := Wrap(slog.New(slog.NewJSONHandler(&out, nil)))
	queued.Info("line", "error", &struct{ *counter }{}, "n", 1)
	flush()
	if !strings.Contains(out.String(), `"error":"!PANIC: `) || !strings.Contains(out.String(), `"n":1`) {
		t.Errorf("got %s", &out)
	}
}

func TestLateLineOfTheBuiltInHandlerSaysWhenItWasLogged(t *testing.T) {
	defer log.SetOutput(log.Writer())
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		log.SetOutput(w)
		queued, flush := Wrap(nil)
		queued.Info("first")
		queued.Info("second")
		time.Sleep(time.Minute)
		go func() {
			flush()
			w.Close()
		}()
		logged, _ := io.ReadAll(r)
		if !strings.Contains(string(logged), "INFO first\n") || !strings.Contains(string(logged), "INFO second logged_at=2000-01-01T") {
			t.Errorf("got %s", logged)
		}
	})
}

func TestLoggerForEachRequestMakesNoQueueForEach(t *testing.T) {
	s, main := newSink(taking(0))
	other := slog.New(slog.DiscardHandler)
	same := func(h slog.Handler) slog.Handler { return h }
	if first := Branch(main, other, same); Branch(main, other, same) != first || queueOf(first) == queueOf(main) {
		t.Error("a second logger does not have one queue of its own")
	}
	for range 100 {
		Branch(main, slog.New(slog.DiscardHandler), same)
	}
	Branch(main, slog.New(s), same).Info("line")
	Flush(main)
	if queues := len(queuesOf(main)); queues != maxBranches+1 || len(s.records) != 1 {
		t.Errorf("there are %d queues, and %d lines were written", queues, len(s.records))
	}
}
