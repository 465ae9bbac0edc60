package server

import (
	"log/slog"
	"time"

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
			r, err := hr.handle().inOwnTask()
			if err != nil {
				return err
			}
			queued := r.loop.Logger()
			if log != nil {
				queued = logqueue.Branch(queued, log, NewLogHandler)
			}
			return r.response.logAccess(queued, func() error { return next(hw, hr) })
		}
	}
}

// accessLine is a line that is owed. It waits for the response's conclusion, as outer
// middleware can change the result, and a panic is not answered until it has unwound.
type accessLine struct {
	log   *slog.Logger
	began time.Time
	outer *accessLine // of another AccessLog
}

// logAccess calls serve, and has a line written to log when the response has ended.
func (w *response) logAccess(log *slog.Logger, serve func() error) error {
	line := &accessLine{log: log, began: time.Now(), outer: w.accessLine}
	w.accessLine = line
	defer func() {
		if w.request.hijacked() { // it has no response to finish
			line.write(w, w.statusFor(nil), true)
		}
	}()
	return serve()
}

func (w *response) concludeAndLog(result error) (whole bool) {
	line, status := w.accessLine, w.statusFor(result)
	w.accessLine = nil
	for whole = w.conclude(result); line != nil; line = line.outer {
		line.write(w, status, whole)
	}
	return whole
}

func (l *accessLine) write(w *response, status int, whole bool) {
	r := w.request
	ctx := r.logContext()
	if !l.log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	var bytes int64
	if w.hasBody() {
		bytes = w.written
	}
	var cut slog.Attr // handlers ignore an empty one
	if !whole && w.headSent() {
		cut = slog.Bool("cut", true)
	}
	l.log.LogAttrs(ctx, slog.LevelInfo, "request",
		slog.String("method", r.methodName()), slog.String("path", string(r.path)), slog.String("route", r.pattern()),
		slog.Int("status", status), slog.Int64("bytes", bytes), slog.Duration("duration", time.Since(l.began)),
		slog.String("remote", r.remoteAddr().String()), slog.String("proto", r.transport.proto()), cut)
}
