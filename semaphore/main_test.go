package semaphore

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/rota/rota/scheduler"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	if t.Helper(); err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

type loops struct {
	all  []*scheduler.Loop
	stop func()
}

func startLoops(t tester, n int) (started loops) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range n {
		l, err := scheduler.New(scheduler.Config{Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		l.Hold()
		running.Go(func() { _ = l.Run(ctx) }) // ends by cancellation
		started.all = append(started.all, l)
	}
	started.stop = func() {
		cancel()
		running.Wait()
	}
	return started
}

func spawn(t tester, ctx context.Context, l *scheduler.Loop, fn func(*scheduler.Task)) { //nolint:revive // t comes first
	must(t, l.Post(func() {
		scheduler.Go(ctx, l, func(task *scheduler.Task) (struct{}, error) {
			fn(task)
			return struct{}{}, nil
		})
	}))
}
