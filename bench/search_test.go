package bench

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

func TestTheSearchFindsAnyCapacityInTheDefaultSteps(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		capacity := rapid.Float64Range(1, 1e6).Draw(t, "capacity")
		s, steps := search{lowest: 0.5, highest: maxRate}, 0
		for rate := float64(firstRate); rate > 0; rate = s.next() {
			if s.note(rate, rate <= capacity); steps == 12 {
				t.Fatalf("it goes on, at %+v", s)
			}
			steps++
		}
		if s.held > capacity || s.held*closeEnough < capacity {
			t.Fatalf("it found %v", s.held)
		}
	})
}

func TestWhyARateDidNotHold(t *testing.T) {
	for _, c := range []struct {
		counts         Counts
		inTime, unsent int64
		want           string
	}{
		{Counts{Successes: 1000}, 990, 0, ""},
		{Counts{Successes: 1000}, 989, 0, "1.1% of the requests took longer than 5ms"},
		{Counts{Successes: 990, Refusals: 10}, 990, 0, ""},
		{Counts{Successes: 990, Refusals: 10}, 989, 0, "1.1% of the requests failed or took longer than 5ms"},
		{Counts{Successes: 500, Timeouts: 500}, 500, 0, "50.0% of the requests failed"},
		{Counts{Successes: 900}, 900, 100, "10.0% of the requests were never sent"},
		{Counts{}, 0, 0, "no request succeeded"},
	} {
		r := Result{Counts: c.counts, Latency: Latency{Samples: c.counts.Successes}, Unfinished: c.unsent, Unsent: c.unsent}
		if got := shortfall(&r, c.inTime, 5*time.Millisecond); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
