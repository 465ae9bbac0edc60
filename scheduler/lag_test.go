package scheduler

import (
	"slices"
	"testing"
	"time"
)

func TestOverloadIsSustainedLag(t *testing.T) {
	turns := func(n int, each time.Duration) []time.Duration { return slices.Repeat([]time.Duration{each}, n) }
	for name, c := range map[string]struct {
		turns []time.Duration
		want  bool
	}{
		"slow turns for a second":  {turns(8, 150*ms), true},
		"slow turns for less":      {turns(6, 150*ms), false},
		"busy, but under the line": {turns(100, 90*ms), false},
		"one stall":                {turns(1, 2*time.Second), false},
		"one stop of an hour":      {turns(1, time.Hour), false},
		"a stall and its backlog":  {[]time.Duration{2 * time.Second, time.Second, 500 * ms, 250 * ms, 125 * ms, 110 * ms}, false},
		"a stall, then overload":   {append(turns(1, 2*time.Second), turns(30, 150*ms)...), true},
		"nothing but stalls":       {turns(6, 2*time.Second), true},
		"a stall now and then":     {slices.Repeat(append(turns(20, 10*ms), time.Second), 20), false},
		"recovered":                {slices.Concat(turns(50, 150*ms), turns(20, 10*ms), turns(1, 150*ms)), false},
		"a quick turn in between":  {slices.Concat(turns(50, 150*ms), turns(1, 10*ms), turns(1, 150*ms)), true},
	} {
		onLoop(t, func(r *rig) {
			r.core.WatchLag(100 * ms)
			left, got, release := c.turns, false, r.Hold()
			poller := r.hookPoller()
			poller.wait = func(time.Duration) {}
			poller.dispatch = func() {
				time.Sleep(left[0])
				r.core.Clock()
				got = r.core.Overloaded()
				if left = left[1:]; len(left) == 0 {
					release()
				}
			}
			if r.run(); got != c.want {
				t.Errorf("%s: overloaded is %v", name, got)
			}
		})
	}
}
