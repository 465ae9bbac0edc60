package scheduler

import (
	"context"
	"errors"
	"syscall"
	"testing"
)

func TestCallsAreRefusedOnlyWhileTooManyHoldAThread(t *testing.T) {
	const threads, calls = 8, 200
	var pipe [2]int
	if err := syscall.Pipe(pipe[:]); err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(pipe[0])
	arrived, released := make(chan struct{}, calls), make(chan struct{})
	for name, c := range map[string]struct {
		wait    func()
		release func()
		refused bool
	}{
		"a channel":     {func() { <-released }, func() { close(released) }, false},
		"a system call": {func() { _, _ = syscall.Read(pipe[0], make([]byte, 1)) }, func() { syscall.Close(pipe[1]) }, true},
	} {
		l, pool, refusals := mustNew(t, Config{}), newBlockingPool(calls), 0
		pool.threads = threads
		for range calls {
			Go(t.Context(), l, func(task *Task) (int, error) {
				return OffloadTo(task, pool, func(context.Context) (int, error) { arrived <- struct{}{}; c.wait(); return 0, nil })
			}).OnSettled(func(_ int, err error) {
				if errors.Is(err, ErrQueueFull) {
					refusals++
					arrived <- struct{}{}
				}
			})
		}
		go func() {
			for range calls {
				<-arrived
			}
			c.release()
		}()
		if err := l.Run(t.Context()); err != nil || (refusals > 0) != c.refused {
			t.Errorf("%s: %d were refused: %v", name, refusals, err)
		}
	}
}
