package scheduler

import (
	"context"
	"fmt"
	"iter"
	"slices"
)

// Each calls fn for every item, as a sliced job: see [Task.Checkpoint]. It awaits,
// and so may fn. It stops at fn's first error, or when t is cancelled.
func Each[T any](t *Task, items []T, fn func(T) error) error {
	return EachSeq(t, slices.Values(items), fn)
}

// EachSeq is [Each] for an iterator.
func EachSeq[T any](t *Task, items iter.Seq[T], fn func(T) error) error {
	for item := range items {
		if err := t.Checkpoint(); err != nil {
			return err
		}
		if err := fn(item); err != nil {
			return err
		}
	}
	return nil
}

// EachByCount is [EachSeq] with slices of count items, however long they take,
// and so with the same boundaries on every run.
func EachByCount[T any](t *Task, items iter.Seq[T], count int, fn func(T) error) error {
	if count < 1 {
		return fmt.Errorf("scheduler: a slice of %d items: there must be at least 1", count)
	}
	done := 0
	for item := range items {
		if done%count == 0 {
			if err := t.Yield(); err != nil {
				return err
			}
		}
		if err := fn(item); err != nil {
			return err
		}
		done++
	}
	return nil
}

// Repeat is a sliced job for callback code. It calls step, which should be
// short, until that reports no more work or an error, or ctx ends.
func Repeat(ctx context.Context, l *Loop, step func() (more bool, err error)) *Future[struct{}] {
	return Go(ctx, l, func(t *Task) (_ struct{}, err error) {
		for more := true; more && err == nil; {
			if err = t.Checkpoint(); err == nil {
				more, err = step()
			}
		}
		return struct{}{}, err
	})
}
