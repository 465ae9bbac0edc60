// Package handoff carries bytes between a loop, which never blocks, and
// goroutines, which do. A box holds no memory while it is empty.
package handoff

import (
	"os"
	"sync"
	"time"
)

// gate is where goroutines block. Its zero value is ready.
type gate struct {
	mu       sync.Mutex
	changed  sync.Cond
	err      error
	deadline time.Time
}

// SetDeadline makes calls fail with [os.ErrDeadlineExceeded] from t on, blocked ones too.
// The zero time clears it. It is safe from any goroutine.
func (g *gate) SetDeadline(t time.Time) {
	g.change(func() { g.deadline = t })
}

// Fail makes calls fail with err from now on, blocked ones too. It is safe from any goroutine.
func (g *gate) Fail(err error) {
	g.change(func() {
		if g.err == nil {
			g.err = err
		}
	})
}

// Err returns why a call would fail now, or nil.
func (g *gate) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failure()
}

func (g *gate) change(apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	apply()
	g.changed.Broadcast()
}

func (g *gate) failure() error {
	if g.err == nil && !g.deadline.IsZero() && !time.Now().Before(g.deadline) {
		return os.ErrDeadlineExceeded
	}
	return g.err
}

func (g *gate) wait() {
	if g.changed.L == nil {
		g.changed.L = &g.mu
	}
	if !g.deadline.IsZero() {
		defer time.AfterFunc(time.Until(g.deadline), func() { g.change(func() {}) }).Stop()
	}
	g.changed.Wait()
}

func (g *gate) waitAtMost(d time.Duration) {
	defer time.AfterFunc(d, func() { g.change(func() {}) }).Stop()
	g.wait()
}
