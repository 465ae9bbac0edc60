package logqueue

import (
	"context"
	"io"
	"log/slog"
	"time"
)

// Output is a writer behind a queue, for text that is formatted already.
type Output struct {
	// Logger is for [Flush].
	Logger *slog.Logger
}

// NewOutput returns one that writes to w. It reports drops there, as slog's text handler does.
func NewOutput(w io.Writer) Output {
	return Output{slog.New(&handler{queue: &queue{reportTo: slog.NewTextHandler(w, nil)}, next: verbatim{slog.DiscardHandler, w}})}
}

// Write never fails.
func (o Output) Write(p []byte) (int, error) {
	return len(p), o.Logger.Handler().Handle(context.Background(), slog.NewRecord(time.Time{}, slog.LevelInfo, string(p), 0))
}

// verbatim writes a record's message and nothing else.
type verbatim struct {
	slog.Handler
	w io.Writer
}

func (v verbatim) Handle(_ context.Context, record slog.Record) error {
	_, err := io.WriteString(v.w, record.Message)
	return err
}
