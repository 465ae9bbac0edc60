package backpressure

import (
	"cmp"
	"errors"

	"github.com/rota/rota/scheduler"
)

var errPanicked = errors.New("backpressure: a stage of the pipeline panicked")

// Pipe sends every value of from to to. Whatever happens, it then ends to and
// stops from, with the first error or t's cancellation as the cause, and returns that.
//
// It is a sliced job, so a pipeline that never has to wait does not hold up its loop.
func Pipe[T any](t *scheduler.Task, from Source[T], to Sink[T]) (err error) {
	if err := mayAwait(t); err != nil {
		return err
	}
	defer func() { from.Stop(t, err) }()
	deliver(t, from, to, &err)
	return err
}

// deliver is Pipe that leaves from to its caller. The result is in *result even after a panic.
func deliver[T any](t *scheduler.Task, from Source[T], to Sink[T], result *error) {
	defer func() { *result = cmp.Or(*result, to.End(t, *result)) }()
	*result = errPanicked
	*result = pump(t, from, to.Send)
}

func pump[T any](t *scheduler.Task, from Source[T], send func(*scheduler.Task, T) error) error {
	for err := t.Err(); ; err = t.Checkpoint() {
		if err != nil {
			return err
		}
		v, err := from.Next(t)
		if isEnd(err) {
			return nil
		}
		if err == nil {
			err = send(t, v)
		}
		if err != nil {
			return failure(err)
		}
	}
}

// Splice pipes a to b and b to a, until both have ended. The end of one direction
// is passed on, and the other continues; a failure in either ends both.
func Splice[T any](t *scheduler.Task, a, b Duplex[T]) (err error) {
	if err := mayAwait(t); err != nil {
		return err
	}
	defer func() { a.Stop(t, err) }()
	defer func() { b.Stop(t, err) }()
	directions := newTaskGroup(t)
	for _, ends := range [][2]Duplex[T]{{a, b}, {b, a}} {
		directions.start(func(t *scheduler.Task) (result error) {
			deliver(t, ends[0], ends[1], &result)
			return result
		}, func(result error) {
			if result != nil && err == nil {
				err = result
				directions.cancel(err)
			}
		})
	}
	directions.join(t)
	return err
}
