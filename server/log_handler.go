package server

import (
	"context"
	"log/slog"
	"slices"

	"github.com/rota/rota/internal/base/logqueue"
)

// NewLogHandler wraps next so that a record logged with a request's context, as by
// [slog.InfoContext], gets its "request_id" and what [AddLogAttrs] added. Those stay
// outside any group, and are added once however often a handler is wrapped.
//
// [Config.Logger] and the logger of an [AccessLog] are wrapped without being asked.
func NewLogHandler(next slog.Handler) slog.Handler {
	if wrapped, ok := next.(*logHandler); ok {
		return wrapped
	}
	return &logHandler{next: logqueue.GuardBuiltin(next)}
}

type logHandler struct {
	next slog.Handler
	// A record's attributes land in the open group. To stay outside it, a request's
	// go to next as it was before the first group, and the steps since are taken again.
	ungrouped slog.Handler
	steps     []func(slog.Handler) slog.Handler
}

// addedKey tells a logHandler further in which scope's attributes a record has already.
type addedKey struct{}

// Unwrap lets the log queue see what kind of handler writes the lines.
func (h *logHandler) Unwrap() slog.Handler { return h.next }

func (h *logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h *logHandler) Handle(ctx context.Context, record slog.Record) error {
	scope := logScopeOf(ctx)
	if scope == nil || ctx.Value(addedKey{}) == scope {
		return h.next.Handle(ctx, record)
	}
	ctx = context.WithValue(ctx, addedKey{}, scope)
	if h.ungrouped == nil {
		record = record.Clone()
		record.AddAttrs(scope.current()...)
		return h.next.Handle(ctx, record)
	}
	next := h.ungrouped.WithAttrs(slices.Clone(scope.current())) // a handler owns the slice that it is given
	for _, step := range h.steps {
		next = step(next)
	}
	return next.Handle(ctx, record)
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if h.ungrouped == nil {
		return &logHandler{next: h.next.WithAttrs(attrs)}
	}
	return h.grouped(func(next slog.Handler) slog.Handler { return next.WithAttrs(slices.Clone(attrs)) })
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	if name == "" {
		return h
	}
	return h.grouped(func(next slog.Handler) slog.Handler { return next.WithGroup(name) })
}

func (h *logHandler) grouped(step func(slog.Handler) slog.Handler) slog.Handler {
	derived := &logHandler{step(h.next), h.ungrouped, append(slices.Clip(h.steps), step)}
	if derived.ungrouped == nil {
		derived.ungrouped = h.next
	}
	return derived
}
