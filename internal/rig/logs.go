package rig

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"
)

// Logs is a log that tests can read and wait on. It is printed if the test fails.
type Logs struct {
	// Logger writes here.
	Logger *slog.Logger

	t       testing.TB
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{}
}

func newLogs(t testing.TB) *Logs {
	l := &Logs{t: t, changed: make(chan struct{})}
	l.Logger = slog.New(slog.NewTextHandler((*logWriter)(l), nil))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("log:\n" + l.Logged())
		}
	})
	return l
}

type logWriter Logs

func (w *logWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.changed)
	w.changed = make(chan struct{})
	return w.text.Write(p)
}

// Logged returns everything so far.
func (l *Logs) Logged() string {
	text, _ := l.snapshot()
	return text
}

// AwaitLog fails the test unless want is logged within Patience.
func (l *Logs) AwaitLog(want string) {
	l.t.Helper()
	deadline := time.After(Patience)
	for text, changed := l.snapshot(); !strings.Contains(text, want); text, changed = l.snapshot() {
		select {
		case <-changed:
		case <-deadline:
			l.t.Fatalf("%q was never logged", want)
		}
	}
}

func (l *Logs) snapshot() (text string, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String(), l.changed
}
