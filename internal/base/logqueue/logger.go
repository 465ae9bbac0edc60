package logqueue

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// maxBranches bounds the queues of one server, in case a program makes a logger for each request.
const maxBranches = 8

// Wrap returns log, or [slog.Default] if that is nil, behind a queue. If it is behind
// one already, flush does nothing: that is left to whoever made the queue.
func Wrap(log *slog.Logger) (queued *slog.Logger, flush func()) {
	log = cmp.Or(log, slog.Default())
	if _, ok := log.Handler().(*handler); ok {
		return log, func() {}
	}
	next := GuardBuiltin(log.Handler())
	queued = slog.New(&handler{queue: &queue{source: log, reportTo: next}, next: next, format: formatOf(next)})
	return queued, func() { Flush(queued) }
}

// WrapWith is [Wrap], with inner between the queue and log's handler.
func WrapWith(log *slog.Logger, inner func(slog.Handler) slog.Handler) *slog.Logger {
	queued, _ := Wrap(log)
	h := *queued.Handler().(*handler)
	h.next = inner(h.next)
	return slog.New(&h)
}

// branch is a further logger, whose queue is flushed and counted with another's.
type branch struct{ source, queued *slog.Logger }

// Branch is [WrapWith] for a second logger of whoever owns main, which is queued. It has a queue of its own, so that
// neither writer holds up the other's lines. Later calls with the same log are cheap, and return the same logger.
func Branch(main, log *slog.Logger, inner func(slog.Handler) slog.Handler) *slog.Logger {
	q := queueOf(main)
	if log == q.source {
		return main
	}
	for {
		known := q.branches.Load()
		all := branchesIn(known)
		if i := slices.IndexFunc(all, func(b branch) bool { return b.source == log }); i >= 0 {
			return all[i].queued
		}
		queued := WrapWith(log, inner)
		if len(all) == maxBranches {
			queued.Handler().(*handler).queue = q
			return queued
		}
		if q.branches.CompareAndSwap(known, new(append(slices.Clip(all), branch{log, queued}))) {
			return queued
		}
	}
}

func branchesIn(known *[]branch) []branch {
	if known == nil {
		return nil
	}
	return *known
}

func queueOf(queued *slog.Logger) *queue { return queued.Handler().(*handler).queue }

// queuesOf returns the queues of loggers and of their branches. It skips a logger that has none.
func queuesOf(loggers ...*slog.Logger) (all []*queue) {
	add := func(q *queue) {
		if !slices.Contains(all, q) {
			all = append(all, q)
		}
	}
	for _, log := range loggers {
		if h, ok := log.Handler().(*handler); ok {
			add(h.queue)
			for _, b := range branchesIn(h.queue.branches.Load()) {
				add(queueOf(b.queued))
			}
		}
	}
	return all
}

// Flush waits until the lines that loggers and their branches have queued are written. It gives
// up on a writer that takes nothing for 2 s, and on all after 4 s.
func Flush(loggers ...*slog.Logger) { FlushWithin(flushTime, loggers...) }

// FlushWithin is [Flush] that gives up after d.
func FlushWithin(d time.Duration, loggers ...*slog.Logger) {
	deadline := time.Now().Add(d)
	var flushes sync.WaitGroup
	for _, q := range queuesOf(loggers...) {
		flushes.Go(func() { q.flush(deadline) })
	}
	flushes.Wait()
}

// Dropped returns how many lines of log and its branches were lost, to a full queue or a handler that failed.
func Dropped(log *slog.Logger) (lines int64) {
	for _, q := range queuesOf(log) {
		q.mu.Lock()
		lines += q.dropped
		q.mu.Unlock()
	}
	return lines
}

// handler puts records in a queue. Only next's Handle may block, so its other methods are called at once.
type handler struct {
	queue  *queue
	next   slog.Handler
	format format
	size   int // of the attributes that next was given, which each line keeps alive
}

// Enabled leaves a handler that panics to fail in the queue, where that is counted.
func (h *handler) Enabled(ctx context.Context, level slog.Level) (enabled bool) {
	defer func() { enabled = recover() != nil || enabled }()
	return h.next.Enabled(ctx, level)
}

func (h *handler) Handle(ctx context.Context, record slog.Record) error {
	s := snapshot{h.format, lineOverhead + h.size}
	ctx, record = s.context(ctx), s.record(record)
	h.queue.add(line{to: h.next, ctx: ctx, record: record, size: s.size})
	return nil
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	s := snapshot{format: h.format}
	attrs = s.attrs(attrs)
	return h.derive(s.size, func() slog.Handler { return h.next.WithAttrs(attrs) })
}

func (h *handler) WithGroup(name string) slog.Handler {
	return h.derive(len(name), func() slog.Handler { return h.next.WithGroup(name) })
}

// derive keeps h's own destination if step panics.
func (h *handler) derive(size int, step func() slog.Handler) (derived slog.Handler) {
	defer func() {
		if recover() != nil {
			derived = h
		}
	}()
	return &handler{queue: h.queue, next: step(), format: h.format, size: h.size + size}
}

func (h *handler) Unwrap() slog.Handler { return h.next }
