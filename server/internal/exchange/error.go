package exchange

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server/internal/admission"
	"github.com/rota/rota/server/internal/session"
)

// ErrorReply is what a client is told about an error. It has the fields of server.StatusError.
type ErrorReply struct {
	Status  int
	Message string
	Err     error
}

// Handlers must see a *server.StatusError, which this package cannot name. So package server sets these
// two conversions, which keep the pointer, before any request is served.
var (
	// AsError returns reply as a *server.StatusError.
	AsError func(reply *ErrorReply) error
	// ReplyIn finds the *server.StatusError in err's chain.
	ReplyIn func(err error) (*ErrorReply, bool)
)

// Text returns the message to send, which is never empty.
func (e *ErrorReply) Text() string { return cmp.Or(e.Message, http.StatusText(e.Status), "Error") }

// The replies to errors that are not a StatusError themselves. They are compared by address.
var (
	ReplyInternal   = &ErrorReply{Status: http.StatusInternalServerError}
	replyDraining   = &ErrorReply{Status: http.StatusServiceUnavailable, Message: cluster.ErrDraining.Error()}
	ReplyHalfClosed = &ErrorReply{Status: http.StatusBadRequest, Message: "the client closed the connection"}
	ReplyBusy       = &ErrorReply{Status: http.StatusTooManyRequests, Message: "too many requests: try again shortly"}
	ReplyOverloaded = &ErrorReply{Status: http.StatusServiceUnavailable, Message: "the server is overloaded: try again shortly"}
	replyNoBroker   = &ErrorReply{Status: http.StatusServiceUnavailable, Message: "messaging is unavailable: try again shortly"}
	replyBodyCut    = &ErrorReply{Status: http.StatusBadRequest, Message: "the request's body ended early"}
)

// ErrBrokerUnavailable is server.ErrBrokerUnavailable.
var ErrBrokerUnavailable = errors.New("the topics' broker is unavailable")

// invitesRetry reports whether e is a refusal that will soon pass.
func (e *ErrorReply) invitesRetry() bool {
	return e == ReplyBusy || e == ReplyOverloaded || e == replyNoBroker
}

// ReplyFor returns the reply to a request that breaks HTTP's rules.
func ReplyFor(err error) *ErrorReply {
	if refusal, ok := errors.AsType[*http1.Error](err); ok {
		return &ErrorReply{Status: refusal.Status, Message: refusal.Reason}
	}
	return ReplyInternal
}

// classify returns what the client is told about a handler's error, and whether
// the operator should hear of it.
func (r *Request) classify(err error) (answer *ErrorReply, unexpected bool) {
	if cause := r.Task.Err(); cause != nil && errors.Is(err, context.Canceled) {
		err = cause // a library that was given the context reports no more than that it ended
	}
	if _, crashed := errors.AsType[*scheduler.PanicError](err); crashed {
		return ReplyInternal, true
	}
	if answer, ok := ReplyIn(err); ok && answer.Status >= 400 && answer.Status <= 599 {
		return answer, answer.Status >= 500 && answer.Err != nil
	}
	switch {
	case errors.Is(err, cluster.ErrDraining):
		return replyDraining, false
	case errors.Is(err, semaphore.ErrRefused), retryTime(err) > 0:
		return ReplyBusy, false
	case errors.Is(err, admission.ErrShed), errors.Is(err, semaphore.ErrClosed), errors.Is(err, scheduler.ErrQueueFull), errors.Is(err, backpressure.ErrMemoryBudget):
		return ReplyOverloaded, false
	case errors.Is(err, ErrBrokerUnavailable): // the outage is logged once, not for each request
		return replyNoBroker, false
	case r.bodyErr != nil && errors.Is(err, r.bodyErr):
		return replyBodyCut, false
	default:
		// A client that left is not news.
		return ReplyInternal, r.Response.SendErr == nil && !errors.Is(err, r.Task.Err())
	}
}

// Report is classify, and logs what is unexpected.
func (r *Request) Report(err error) (answer *ErrorReply, unexpected bool) {
	answer, unexpected = r.classify(err)
	if unexpected {
		session.LogFailure(r.LogContext(), r.Loop.Logger(), r.RemoteAddr(), err, slog.String("method", r.MethodName()), slog.String("path", r.UnescapedPath()))
	}
	return answer, unexpected
}
