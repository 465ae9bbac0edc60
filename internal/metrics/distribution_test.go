package metrics

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

// durations are of every magnitude alike.
var durations = rapid.Custom(func(t *rapid.T) time.Duration {
	return time.Duration(rapid.Int64Range(0, math.MaxInt64).Draw(t, "digits") >> rapid.IntRange(0, 62).Draw(t, "shift"))
})

func nearBelow(got, want time.Duration) bool { return got <= want && want-got <= want/32 }

func TestQuantilesAreJustBelowTheTruth(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var one, other, all Distribution
		for _, d := range rapid.SliceOf(durations).Draw(t, "earlier") {
			one.Record(d)
		}
		earlier := one.Clone()
		recorded := rapid.SliceOfN(durations, 1, 300).Draw(t, "recorded")
		for i, d := range recorded {
			[]*Distribution{&one, &other}[i%2].Record(d)
		}
		all.Add(other, 1)
		all.Add(one.Since(earlier), 1)
		slices.Sort(recorded)
		for percent := 1; percent <= 100; percent++ {
			want := recorded[(percent*len(recorded)+99)/100-1]
			if got := all.Quantile(float64(percent) / 100); !nearBelow(got, want) {
				t.Fatalf("p%d is %d, want %d", percent, got, want)
			}
		}
	})
}

func TestADistributionFromMicrosecondsToMinutesIsSmall(t *testing.T) {
	var s Distribution
	for d := time.Microsecond; d < 2*time.Minute; d += d / 50 {
		s.Record(d)
	}
	if size := 8 * cap(s.Counts); size > 8<<10 {
		t.Errorf("it has %d bytes", size)
	}
}

func TestADistributionWithImpossibleBucketsIsIgnored(t *testing.T) {
	for _, first := range []int{-1, buckets, math.MaxInt} {
		if got := (Distribution{First: first, Counts: []int64{1}}).Clone(); got.Count() != 0 {
			t.Errorf("got %+v", got)
		}
	}
}

func TestLagPercentilesAreJustBelowTheTruth(t *testing.T) {
	for _, turn := range []time.Duration{17 * time.Microsecond, 173 * time.Microsecond, 41 * time.Millisecond, 1300 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			var m LoopMeter
			m.Init(time.Now())
			var waits []time.Duration
			var now time.Duration
			for ; now < 2*time.Second; now += turn {
				m.Wake(now)
				m.Sleep(now+turn, Never, Queues{})
				for at := range probes(now, now+turn) {
					waits = append(waits, now+turn-at)
				}
			}
			time.Sleep(now)
			slices.Sort(waits)
			got := m.Recent(time.Minute)
			for percent, lag := range map[int]time.Duration{50: got.P50, 90: got.P90, 99: got.P99} {
				if want := waits[(percent*len(waits)+99)/100-1]; !nearBelow(lag, want) {
					t.Errorf("with turns of %v, p%d is %v, want %v", turn, percent, lag, want)
				}
			}
		})
	}
}
