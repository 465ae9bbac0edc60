package hrtimer_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rota/rota/bench/internal/hrtimer"
	"github.com/rota/rota/internal/testing/rig"
)

func TestAnAlarmRingsAfterItsLatestDelay(t *testing.T) {
	defer goleak.VerifyNone(t)
	rings := make(chan time.Time, 1)
	a, err := hrtimer.New(func() { rings <- time.Now() })
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	for _, delay := range []time.Duration{200 * time.Microsecond, 0, -time.Second, 5 * time.Millisecond} {
		a.Set(time.Hour)
		start := time.Now()
		a.Set(delay)
		if took := rig.Receive(t, rings).Sub(start); took < delay {
			t.Errorf("it rang after %v of %v", took, delay)
		}
	}
}
