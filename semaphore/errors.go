package semaphore

import (
	"errors"
	"fmt"
)

// ErrRefused is matched by each error that means "too busy, try later":
// [ErrQueueFull], [ErrTimeout], [ErrAbandoned] and [ErrTooManyKeys].
var ErrRefused = errors.New("semaphore: refused")

var (
	// ErrQueueFull means that no permit was free, and there was no room to wait.
	ErrQueueFull = fmt.Errorf("%w: the queue is full", ErrRefused)
	// ErrTimeout means that no permit came within [Config.Timeout], or within the shorter time of an overload.
	ErrTimeout = fmt.Errorf("%w: the wait timed out", ErrRefused)
	// ErrAbandoned means that the task serves a client who has closed its side of
	// the connection, which is how clients leave. Such a task does not wait.
	ErrAbandoned = fmt.Errorf("%w: the client closed the connection", ErrRefused)
	// ErrTooManyKeys means that a [Keyed] had no room for one more key.
	ErrTooManyKeys = fmt.Errorf("%w: too many keys are in use", ErrRefused)

	errOverloaded = fmt.Errorf("%w early, because of overload", ErrTimeout)

	// ErrClosed means that the semaphore was closed.
	ErrClosed = errors.New("semaphore: closed")
	// ErrTooHeavy means that the weight is above the limit, so no wait could help.
	ErrTooHeavy = errors.New("semaphore: the weight is above the limit")
)
