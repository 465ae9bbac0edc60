package server

import (
	"context"
	"time"

	"github.com/rota/rota/server/internal/exchange"
)

// Timeout gives each request d to be answered in. Then its context ends and its awaits fail, and the
// client gets 503, as under [http.TimeoutHandler], unless the handler begins an answer of its own. That is logged.
//
// If the handler is still running 20 ms later, the client gets the 503 without it, or a response that has
// begun is cut off, and further writes fail with [http.ErrHandlerTimeout]. The handler keeps its
// permits until it returns. An upgrade or a hijack ends the timeout.
func Timeout(d time.Duration) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			state, err := r.handle().InOwnTask()
			if err != nil {
				return err
			}
			limit := exchange.StartTimeout(state, d)
			ctx, cancel := context.WithCancel(limit)
			defer func() {
				cancel()
				limit.End()
			}()
			return limit.Result(next.ServeContext(ctx, w, r))
		}
	}
}
