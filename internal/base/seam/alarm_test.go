package seam

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAlarmSleepsUntilWokenOrTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewAlarm()
		expect := func(scenario string, timeout, want time.Duration) {
			start := time.Now()
			if a.Wait(timeout); time.Since(start) != want {
				t.Errorf("%s: slept %v, want %v", scenario, time.Since(start), want)
			}
		}
		expect("no timeout", 0, 0)
		expect("undisturbed", time.Second, time.Second)
		time.AfterFunc(time.Second, a.Wake)
		expect("woken before the timeout", time.Minute, time.Second)
		time.AfterFunc(time.Hour, a.Wake)
		expect("woken from an endless wait", Forever, time.Hour)
		a.Wake()
		a.Wake()
		expect("woken beforehand", time.Minute, 0)
		expect("two wake-ups count as one", time.Minute, time.Minute)
	})
}
