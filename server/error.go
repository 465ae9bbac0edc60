package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

// StatusError is an error that the client may see. It can be wrapped: only its
// own message is sent.
type StatusError struct {
	// Status is from 400 to 599; anything else is answered as 500.
	Status int
	// Message is the plain-text body. The default is the status's standard text, or "Error" if it has none.
	Message string
	// Err is the cause, if there is one. It is never sent. With a status from 500, it is logged.
	Err error
}

// Error returns a [*StatusError].
func Error(status int, message string) error { return &StatusError{Status: status, Message: message} }

func (e *StatusError) Error() string {
	text := (*errorReply)(e).text()
	if e.Err != nil {
		return fmt.Sprintf("%d %s: %v", e.Status, text, e.Err)
	}
	return fmt.Sprintf("%d %s", e.Status, text)
}

// Unwrap returns Err.
func (e *StatusError) Unwrap() error { return e.Err }

func init() {
	asError = func(reply *errorReply) error { return (*StatusError)(reply) }
	replyIn = func(err error) (*errorReply, bool) {
		found, ok := errors.AsType[*StatusError](err)
		return (*errorReply)(found), ok
	}
}

// errorReply is what a client is told about an error. It has the fields of server.StatusError.
type errorReply struct {
	Status  int
	Message string
	Err     error
}

// Handlers must see a *server.StatusError, which this package cannot name. So package server sets these
// two conversions, which keep the pointer, before any request is served.
var (
	// asError returns reply as a *server.StatusError.
	asError func(reply *errorReply) error
	// replyIn finds the *server.StatusError in err's chain.
	replyIn func(err error) (*errorReply, bool)
)

// text returns the message to send, which is never empty.
func (e *errorReply) text() string { return cmp.Or(e.Message, http.StatusText(e.Status), "Error") }

// The replies to errors that are not a StatusError themselves. They are compared by address.
var (
	errInternal   = &errorReply{Status: http.StatusInternalServerError}
	errDraining   = &errorReply{Status: http.StatusServiceUnavailable, Message: cluster.ErrDraining.Error()}
	errHalfClosed = &errorReply{Status: http.StatusBadRequest, Message: "the client closed the connection"}
	errBusy       = &errorReply{Status: http.StatusTooManyRequests, Message: "too many requests: try again shortly"}
	errOverloaded = &errorReply{Status: http.StatusServiceUnavailable, Message: "the server is overloaded: try again shortly"}
	errBodyCut    = &errorReply{Status: http.StatusBadRequest, Message: "the request's body ended early"}
)

// classify returns what the client is told about a handler's error, and whether
// the operator should hear of it.
func (r *request) classify(err error) (answer *errorReply, unexpected bool) {
	if cause := r.task.Err(); cause != nil && errors.Is(err, context.Canceled) {
		err = cause // a library that was given the context reports no more than that it ended
	}
	if _, crashed := errors.AsType[*scheduler.PanicError](err); crashed {
		return errInternal, true
	}
	if answer, ok := replyIn(err); ok && answer.Status >= 400 && answer.Status <= 599 {
		return answer, answer.Status >= 500 && answer.Err != nil
	}
	switch {
	case errors.Is(err, cluster.ErrDraining):
		return errDraining, false
	case errors.Is(err, semaphore.ErrRefused):
		return errBusy, false
	case errors.Is(err, semaphore.ErrClosed), errors.Is(err, scheduler.ErrQueueFull), errors.Is(err, backpressure.ErrMemoryBudget):
		return errOverloaded, false
	case r.bodyErr != nil && errors.Is(err, r.bodyErr):
		return errBodyCut, false
	default:
		// A client that left is not news.
		return errInternal, r.response.sendErr == nil && !errors.Is(err, r.task.Err())
	}
}

// report is classify, and logs what is unexpected.
func (r *request) report(err error) (answer *errorReply, unexpected bool) {
	if answer, unexpected = r.classify(err); unexpected {
		logFailure(r.logContext(), r.loop.Logger(), r.remoteAddr(), err, slog.String("method", r.methodName()), slog.String("path", r.unescapedPath()))
	}
	return answer, unexpected
}

func logFailure(ctx context.Context, log *slog.Logger, remote net.Addr, err error, attrs ...slog.Attr) {
	attrs = append(attrs, slog.String("remote", remote.String()), slog.Any("error", err))
	if crash, ok := errors.AsType[*scheduler.PanicError](err); ok {
		attrs = append(attrs, slog.String("stack", crash.Stack))
	}
	log.LogAttrs(ctx, slog.LevelError, "handler failed", attrs...)
}
