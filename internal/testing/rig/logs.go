package rig

import (
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/logqueue"
)

// Logs is a log that tests can read and wait on. It is printed if the test fails.
type Logs struct {
	// Logger writes here. It has its queue already, so that Logged can wait for that.
	Logger *slog.Logger

	t    testing.TB
	text *transcript
}

func newLogs(t testing.TB) *Logs {
	l := &Logs{t: t, text: newTranscript()}
	l.Logger, _ = logqueue.Wrap(slog.New(slog.NewTextHandler(l.text, nil)))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("log:\n" + l.Logged())
		}
	})
	return l
}

// WithLogs returns a rig on the default driver, for a test in which drivers play no part.
func WithLogs(t *testing.T) *Rig { return &Rig{T: t, Logs: newLogs(t)} }

var startupLine = regexp.MustCompile(`(?m)^.* level=INFO msg="io_uring is .*\n`)

// Logged returns everything so far, with the lines that were still queued, but for the one that every start logs.
func (l *Logs) Logged() string {
	logqueue.Flush(l.Logger)
	text, _ := l.text.snapshot()
	return startupLine.ReplaceAllString(text, "")
}

// AwaitLog fails the test unless want is logged within Patience.
func (l *Logs) AwaitLog(want string) {
	l.t.Helper()
	deadline := time.After(Patience)
	for text, changed := l.text.snapshot(); !strings.Contains(text, want); text, changed = l.text.snapshot() {
		select {
		case <-changed:
		case <-deadline:
			l.t.Fatalf("%q was never logged", want)
		}
	}
}
