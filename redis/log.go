package redis

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"
)

// libraryLog replaces go-redis's logger, which is one for the process and writes straight to standard error.
var libraryLog libraryLogger

// This comes before main, so that a program's own call of SetLogger wins.
func init() { goredis.SetLogger(&libraryLog) }

// libraryLogger writes to the newest client's log. The level is Debug, since the lines repeat errors that calls return.
type libraryLogger struct{ client atomic.Pointer[Client] }

func (l *libraryLogger) Printf(ctx context.Context, format string, args ...any) {
	if c := l.client.Load(); c == nil {
		slog.DebugContext(ctx, fmt.Sprintf(format, args...))
	} else {
		c.log.DebugContext(ctx, c.redact(fmt.Sprintf(format, args...)))
	}
}
