//go:build !linux

package hrtimer

import (
	"math"
	"time"
)

// Alarm calls a function, on another goroutine, when a delay has passed.
type Alarm struct{ timer *time.Timer }

// New returns an alarm that is not set.
func New(ring func()) (*Alarm, error) { return &Alarm{time.AfterFunc(math.MaxInt64, ring)}, nil }

// Set replaces the delay. It must not be called during or after Close.
func (a *Alarm) Set(delay time.Duration) { a.timer.Reset(delay) }

// Close releases the alarm.
func (a *Alarm) Close() { a.timer.Stop() }
