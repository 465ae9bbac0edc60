package server

import (
	"log/slog"

	"github.com/rota/rota/internal/base/logqueue"
)

// AccessLog returns a [Middleware] that logs "request" at the info level when each response has
// ended, with method, path, route, status, bytes, duration, remote and proto. The line also has the
// request's id and attributes, whichever side of [AssignRequestID] it is on. The query is left out,
// as it may hold secrets. A nil log is [Config.Logger].
//
// The status is as for [Response.StatusFor], once all middleware has returned. A response
// that was broken off has cut=true. Lines wait in a bounded queue, so a log that blocks holds up no request.
func AccessLog(log *slog.Logger) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		return func(hw *Response, hr *Request) error {
			r, err := hr.handle().InOwnTask()
			if err != nil {
				return err
			}
			queued := r.Loop.Logger()
			if log != nil {
				queued = logqueue.Branch(queued, log, NewLogHandler)
			}
			return r.Response.LogAccess(queued, func() error { return next(hw, hr) })
		}
	}
}
