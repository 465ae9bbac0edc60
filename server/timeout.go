package server

import (
	"context"
	"errors"
	"net/http"
	"time"
)

var errTimedOut = errors.New("the request took too long")

// Timeout gives each request d to be answered in. After that its context ends and its awaits fail, and a handler that
// returns such an error answers 503, as under [http.TimeoutHandler]. That is logged. It cannot stop
// code that ignores its context.
func Timeout(d time.Duration) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			ctx, cancel := context.WithTimeoutCause(r.Context(), d, errTimedOut)
			defer cancel()
			err := next.ServeContext(ctx, w, r)
			if errors.Is(context.Cause(ctx), errTimedOut) && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errTimedOut)) {
				return &StatusError{Status: http.StatusServiceUnavailable, Message: errTimedOut.Error(), Err: err}
			}
			return err
		}
	}
}
