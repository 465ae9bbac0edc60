package server

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/outbound"
)

// logScope is what one request adds to log lines. Its goroutines share it and may outlive
// the request, so it is never reused.
type logScope struct {
	passed outbound.Inheritance

	mu    sync.Mutex
	attrs []slog.Attr // replaced and never changed, so readers may keep it
}

type logScopeKey = logqueue.ScopeKey

func newLogScope(passed outbound.Inheritance) *logScope {
	return &logScope{passed: passed, attrs: []slog.Attr{slog.String(requestIDKey, passed.RequestID)}}
}

// Inheritance is for [outbound.Inherited].
func (s *logScope) Inheritance() *outbound.Inheritance { return &s.passed }

func logScopeOf(ctx context.Context) *logScope {
	scope, _ := ctx.Value(logScopeKey{}).(*logScope)
	return scope
}

// AddLogAttrs adds attributes to every later log line of the request that ctx belongs to,
// among them its line in the [AccessLog] and the report of its failure. One replaces an
// earlier one with the same key. It does nothing unless the request has passed
// [AssignRequestID]. It is safe from any goroutine.
func AddLogAttrs(ctx context.Context, attrs ...slog.Attr) {
	scope := logScopeOf(ctx)
	if scope == nil {
		return
	}
	scope.mu.Lock()
	defer scope.mu.Unlock()
	all := slices.Clone(scope.attrs)
	for _, attr := range attrs {
		// Groups without a key are inlined, so they do not stand for each other.
		if i := slices.IndexFunc(all, func(a slog.Attr) bool { return a.Key == attr.Key }); i >= 0 && attr.Key != "" {
			all[i] = attr
		} else {
			all = append(all, attr)
		}
	}
	scope.attrs = all
}

// Snapshot keeps what is added later out of a line that waits in a queue.
func (s *logScope) Snapshot(ctx context.Context, copyAttrs func([]slog.Attr) []slog.Attr) context.Context {
	if ctx.Value(addedKey{}) == s { // the record has them already
		return ctx
	}
	return context.WithValue(ctx, logScopeKey{}, &logScope{passed: s.passed, attrs: copyAttrs(s.current())})
}

func (s *logScope) current() []slog.Attr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attrs
}
