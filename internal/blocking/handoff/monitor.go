// Package handoff carries bytes between a loop, which never blocks, and
// goroutines, which do. A box holds no memory while it is empty.
package handoff

import (
	"os"
	"sync"
	"time"
)

// monitor is where goroutines block. Its zero value is ready.
type monitor struct {
	mu       sync.Mutex
	changed  *sync.Cond // nil until somebody waits, which in most requests nobody does
	err      error
	deadline *time.Time // nil for none
}

// SetDeadline makes calls fail with [os.ErrDeadlineExceeded] from t on, blocked ones too.
// The zero time clears it. It is safe from any goroutine.
func (m *monitor) SetDeadline(t time.Time) {
	m.change(func() {
		m.deadline = nil
		if !t.IsZero() {
			m.deadline = new(t)
		}
	})
}

// Fail makes calls fail with err from now on, blocked ones too. It is safe from any goroutine.
func (m *monitor) Fail(err error) {
	m.change(func() {
		if m.err == nil {
			m.err = err
		}
	})
}

// Err returns why a call would fail now, or nil.
func (m *monitor) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure()
}

func (m *monitor) change(apply func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	apply()
	m.broadcast()
}

func (m *monitor) broadcast() {
	if m.changed != nil {
		m.changed.Broadcast()
	}
}

func (m *monitor) failure() error {
	if m.err == nil && m.deadline != nil && !time.Now().Before(*m.deadline) {
		return os.ErrDeadlineExceeded
	}
	return m.err
}

func (m *monitor) wait() {
	if m.changed == nil {
		m.changed = sync.NewCond(&m.mu)
	}
	if m.deadline != nil {
		defer time.AfterFunc(time.Until(*m.deadline), func() { m.change(func() {}) }).Stop()
	}
	m.changed.Wait()
}

func (m *monitor) waitAtMost(d time.Duration) {
	defer time.AfterFunc(d, func() { m.change(func() {}) }).Stop()
	m.wait()
}
