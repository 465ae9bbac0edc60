package metrics

import (
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

// Prometheus takes any fall for a restart, and then shows the whole total as one step.
func TestCountersNeverFallHoweverReadsAndTurnsInterleave(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			var m LoopMeter
			m.Init(time.Now())
			var last Loop
			pass := func() {
				time.Sleep(time.Duration(rapid.Int64Range(0, int64(3*time.Second)).Draw(t, "time")))
				if rapid.Bool().Draw(t, "read") {
					now := m.Read()
					expectNoFall(t, last, now)
					last = now
				}
			}
			for range rapid.IntRange(1, 20).Draw(t, "turns") {
				// The loop reads its clock before it takes the lock, so a reader can come between.
				woke := m.Clock()
				pass()
				m.Wake(woke)
				pass()
				slept := m.Clock()
				pass()
				m.Sleep(slept, rapid.SampledFrom([]time.Duration{slept, slept + time.Second, Never}).Draw(t, "due"), Queues{})
				if pass(); rapid.Bool().Draw(t, "summon") {
					m.Summon()
				}
				pass()
			}
		})
	})
}

func expectNoFall(t *rapid.T, before, after Loop) {
	for i, n := range after.Lag.Counts {
		if n < before.Lag.Counts[i] {
			t.Fatalf("bucket %d fell from %d to %d", i, before.Lag.Counts[i], n)
		}
	}
	if after.Busy < before.Busy || after.Starved < before.Starved || after.Lag.Sum < before.Lag.Sum {
		t.Fatalf("%+v fell to %+v", before, after)
	}
}

func TestOversleepingIsLagButNotWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m LoopMeter
		m.Init(time.Now())
		m.Wake(0)
		m.Sleep(0, time.Second, Queues{})
		time.Sleep(1500 * time.Millisecond)
		if held := m.Read().Held; held != 500*time.Millisecond {
			t.Errorf("input has been held for %v", held)
		}
		m.Wake(m.Clock())
		got := m.Read()
		if got.Starved != 500*time.Millisecond || got.MinuteMax != got.Starved || got.Busy != 0 {
			t.Errorf("got %+v", got)
		}
		if all, prompt := got.Lag.Count(), got.Lag.Counts[0]; all < 1500 || all > 1510 || prompt < 1000 || prompt > 1010 {
			t.Errorf("of %d samples, %d did not wait; want two thirds of about 1,500", all, prompt)
		}
	})
}
