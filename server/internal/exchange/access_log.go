package exchange

import (
	"log/slog"
	"time"
)

// accessLine is a line that is not written yet. It waits for the response's end, as outer
// middleware can change the result, and a panic is not answered until it has unwound.
type accessLine struct {
	log   *slog.Logger
	began time.Time
	outer *accessLine // of another AccessLog
}

// LogAccess calls serve, and has a line written to log when the response has ended.
func (w *Response) LogAccess(log *slog.Logger, serve func() error) error {
	line := &accessLine{log: log, began: time.Now(), outer: w.accessLine}
	w.accessLine = line
	defer func() {
		if w.Request.hijacked() { // it has no response to finish
			line.write(w, w.StatusFor(nil), true)
		}
	}()
	return serve()
}

func (w *Response) completeAndLog(result error) (whole bool) {
	line, status := w.accessLine, w.StatusFor(result)
	w.accessLine = nil
	for whole = w.complete(result); line != nil; line = line.outer {
		line.write(w, status, whole)
	}
	return whole
}

func (l *accessLine) write(w *Response, status int, whole bool) {
	r := w.Request
	ctx := r.LogContext()
	if !l.log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	var bytes int64
	if w.HasBody() {
		bytes = w.Written
	}
	var cut slog.Attr // handlers ignore an empty one
	if !whole && w.headSent() {
		cut = slog.Bool("cut", true)
	}
	l.log.LogAttrs(ctx, slog.LevelInfo, "request",
		slog.String("method", r.MethodName()), slog.String("path", string(r.Path)), slog.String("route", r.Pattern()),
		slog.Int("status", status), slog.Int64("bytes", bytes), slog.Duration("duration", time.Since(l.began)),
		slog.String("remote", r.RemoteAddr().String()), slog.String("proto", r.Transport.Proto()), cut)
}
