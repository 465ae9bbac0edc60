package session

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"github.com/rota/rota/scheduler"
)

// LogFailure logs a handler's error, with its stack if it panicked.
func LogFailure(ctx context.Context, log *slog.Logger, remote net.Addr, err error, attrs ...slog.Attr) {
	attrs = append(attrs, slog.String("remote", remote.String()), slog.Any("error", err))
	if crash, ok := errors.AsType[*scheduler.PanicError](err); ok {
		attrs = append(attrs, slog.String("stack", crash.Stack))
	}
	log.LogAttrs(ctx, slog.LevelError, "handler failed", attrs...)
}
