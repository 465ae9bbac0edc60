package seam

import "time"

// Alarm is the sleeping half of a [Poller] whose events come from goroutines.
type Alarm struct {
	wake  chan struct{}
	timer *time.Timer
}

// NewAlarm returns an alarm that has not been woken.
func NewAlarm() *Alarm { return &Alarm{wake: make(chan struct{}, 1)} }

// Wait sleeps until Wake or the timeout, which may be [Forever].
func (a *Alarm) Wait(timeout time.Duration) {
	switch {
	case timeout == 0:
		return
	case timeout == Forever:
		<-a.wake
		return
	case a.timer == nil:
		a.timer = time.NewTimer(timeout)
	default:
		a.timer.Reset(timeout)
	}
	select {
	case <-a.wake:
		a.timer.Stop()
	case <-a.timer.C:
	}
}

// Wake ends the current or next Wait. It is safe from any goroutine.
func (a *Alarm) Wake() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}
