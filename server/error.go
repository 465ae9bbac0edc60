package server

import (
	"errors"
	"fmt"

	"github.com/rota/rota/server/internal/exchange"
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
	text := (*exchange.ErrorReply)(e).Text()
	if e.Err != nil {
		return fmt.Sprintf("%d %s: %v", e.Status, text, e.Err)
	}
	return fmt.Sprintf("%d %s", e.Status, text)
}

// Unwrap returns Err.
func (e *StatusError) Unwrap() error { return e.Err }

func init() {
	exchange.AsError = func(reply *exchange.ErrorReply) error { return (*StatusError)(reply) }
	exchange.ReplyIn = func(err error) (*exchange.ErrorReply, bool) {
		found, ok := errors.AsType[*StatusError](err)
		return (*exchange.ErrorReply)(found), ok
	}
}
