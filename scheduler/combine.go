package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Then returns a future of fn applied to f's value. If f fails, fn is skipped
// and the error is passed on. A panic in fn, as in every reaction that makes a
// future, is logged and fails that future with a [*PanicError].
func Then[T, U any](f *Future[T], fn func(T) (U, error)) *Future[U] {
	return derive(f, func(next *Future[U]) {
		if f.err != nil {
			next.fail(f.err)
			return
		}
		next.settle(fn(f.value))
	})
}

// Chain is [Then] for a function that itself returns a future.
func Chain[T, U any](f *Future[T], fn func(T) *Future[U]) *Future[U] {
	return derive(f, func(next *Future[U]) {
		if f.err != nil {
			next.fail(f.err)
			return
		}
		fn(f.value).of(f.loop).subscribe(next.settle)
	})
}

// Catch returns a future of f's value or, if f fails, of fn's result.
func (f *Future[T]) Catch(fn func(error) (T, error)) *Future[T] {
	return derive(f, func(next *Future[T]) {
		if f.err != nil {
			next.settle(fn(f.err))
			return
		}
		next.settle(f.value, nil)
	})
}

// Finally calls fn however f settles, then passes the result on.
func (f *Future[T]) Finally(fn func()) *Future[T] {
	return derive(f, func(next *Future[T]) {
		fn()
		next.settle(f.value, f.err)
	})
}

// Timeout returns a future of f's result, which fails with an error matching
// [context.DeadlineExceeded] if d passes first. It does not stop the work behind
// f; for that, give the work a context with a deadline.
func (f *Future[T]) Timeout(d time.Duration) *Future[T] {
	expiry := &Future[T]{loop: f.loop} // untracked, as it may never settle
	timer := f.loop.SetTimeout(d, func() {
		expiry.fail(fmt.Errorf("no result after %v: %w", d, context.DeadlineExceeded))
	})
	first := Race(f.loop, f, expiry)
	first.tidy(func() { timer.Stop() })
	return first
}

// All returns a future of every value, in the order of the arguments. It fails
// as soon as one of them does.
func All[T any](l *Loop, futures ...*Future[T]) *Future[[]T] {
	values, left := make([]T, len(futures)), len(futures)
	if left == 0 {
		return Resolved(l, values)
	}
	return gather(l, futures, func(all *Future[[]T], i int, value T, err error) {
		values[i] = value
		left--
		if err != nil {
			all.fail(err)
		} else if left == 0 {
			all.settle(values, nil)
		}
	})
}

// Race returns a future of whichever result comes first, value or error.
func Race[T any](l *Loop, futures ...*Future[T]) *Future[T] {
	if len(futures) == 0 {
		return Rejected[T](l, errors.New("scheduler: Race needs at least one future"))
	}
	return gather(l, futures, func(first *Future[T], _ int, value T, err error) { first.settle(value, err) })
}

func gather[T, U any](l *Loop, futures []*Future[T], each func(result *Future[U], i int, value T, err error)) *Future[U] {
	result := newFuture[U](l)
	for i, f := range futures {
		f = f.of(l)
		reaction := f.subscribe(func(value T, err error) {
			if !result.settled {
				each(result, i, value, err)
			}
		})
		result.tidy(func() { f.reactions.Remove(reaction) })
	}
	return result
}

// of returns f, or a failed future if f is not one of l's.
func (f *Future[T]) of(l *Loop) *Future[T] {
	if f.loop != l {
		return Rejected[T](l, l.core.LogMistake(errOtherLoop))
	}
	return f
}

func derive[T, U any](f *Future[T], react func(next *Future[U])) *Future[U] {
	next := newFuture[U](f.loop)
	f.subscribe(func(T, error) {
		defer func() {
			if v := recover(); v != nil {
				crash := newPanicError(v)
				f.loop.report(f.loop.core.Values, crash)
				next.fail(crash)
			}
		}()
		react(next)
	})
	return next
}
