package cluster

import (
	"context"
	"log/slog"
)

// EventKind says what happened, in words that suit a log. Later releases may add kinds.
type EventKind string

// The kinds of event.
const (
	// EventServing follows a worker's start.
	EventServing EventKind = "a worker is serving"
	// EventExited has an error unless the worker was told to stop, and did so cleanly. One that could not be run has no PID.
	EventExited EventKind = "a worker exited"
	// EventHung precedes the killing of a worker.
	EventHung EventKind = "a worker hung"
	// EventOverMemory precedes the replacement of a worker that has passed [Supervision.MaxMemory].
	EventOverMemory EventKind = "a worker passed the memory limit"
	// EventCrashLoop means that a replacement must wait, because of [Supervision.MaxRestarts].
	EventCrashLoop EventKind = "a worker keeps failing"
	// EventCutShort means that too many workers that passed the memory limit are draining, and the oldest has 2 s left.
	EventCutShort     EventKind = "a drain was cut short"
	EventReloaded     EventKind = "reloaded"
	EventReloadFailed EventKind = "the reload failed"
	EventScaled       EventKind = "scaled"
	EventScaleFailed  EventKind = "scaling failed"
)

// Event is something that a primary did or saw.
type Event struct {
	Kind EventKind
	// Worker is an ID, or -1 if the event concerns them all. PID is then 0.
	Worker, PID int
	// Err says what went wrong, if anything.
	Err error
}

// Log writes e to log, as is done without [Supervision.OnEvent].
func (e Event) Log(log *slog.Logger) {
	level, attrs := slog.LevelInfo, []slog.Attr{}
	if e.Worker >= 0 {
		attrs = append(attrs, slog.Int("worker", e.Worker), slog.Int("pid", e.PID))
	}
	if e.Err != nil {
		level, attrs = slog.LevelError, append(attrs, slog.Any("error", e.Err))
	}
	log.LogAttrs(context.Background(), level, string(e.Kind), attrs...)
}
