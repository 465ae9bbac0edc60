package logqueue

import (
	"context"
	"log/slog"
	"os"
	"reflect"
	"time"
)

// late is the wait after which the time that package log gives a line would mislead.
const late = time.Second

// GuardBuiltin returns h, unless it is slog's built-in handler. That one writes through package log, which
// stamps a line as it is written, and which [slog.SetDefault] points back at the default logger.
// So the result adds the true time to a late line, and writes to standard error while it is itself the default.
func GuardBuiltin(h slog.Handler) slog.Handler {
	if reflect.TypeOf(h).String() != "*slog.defaultHandler" {
		return h
	}
	return &builtin{h, slog.NewTextHandler(os.Stderr, nil)}
}

type builtin struct{ viaLog, direct slog.Handler }

func (b *builtin) Enabled(ctx context.Context, level slog.Level) bool {
	return b.viaLog.Enabled(ctx, level)
}

func (b *builtin) Handle(ctx context.Context, record slog.Record) error {
	if wrapsBuiltin(slog.Default().Handler()) {
		return b.direct.Handle(ctx, record)
	}
	if !record.Time.IsZero() && time.Since(record.Time) >= late {
		record = record.Clone()
		record.AddAttrs(slog.Time("logged_at", record.Time))
	}
	return b.viaLog.Handle(ctx, record)
}

func (b *builtin) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &builtin{b.viaLog.WithAttrs(attrs), b.direct.WithAttrs(attrs)}
}

func (b *builtin) WithGroup(name string) slog.Handler {
	return &builtin{b.viaLog.WithGroup(name), b.direct.WithGroup(name)}
}

// wrapper is a handler of Rota's that hands records on to another.
type wrapper interface{ Unwrap() slog.Handler }

func wrapsBuiltin(h slog.Handler) bool {
	switch h := h.(type) {
	case *builtin:
		return true
	case wrapper:
		return wrapsBuiltin(h.Unwrap())
	default:
		return false
	}
}
