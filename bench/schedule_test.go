package bench

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

func TestTheLoopsSchedulesMakeOneEvenStream(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		connections := rapid.Int64Range(1, 20).Draw(t, "connections")
		loops := rapid.Int64Range(1, connections).Draw(t, "loops")
		rate := rapid.Float64Range(0.01, 1e7).Draw(t, "rate")
		st := stage{from: time.Hour, until: forever, requests: rapid.Int64Range(1, 200).Draw(t, "requests")}
		owners := map[int64]int64{}
		for loop := range loops {
			s := newSchedule(share{loop, loops, connections}, st, rate)
			for i := range s.quota {
				place := s.place(i)
				if _, taken := owners[place]; taken || place >= st.requests || place%connections%loops != loop {
					t.Fatalf("loop %d has request %d, after %v", loop, place, owners)
				}
				owners[place] = loop
				due, want := s.due(i), st.from+time.Duration(float64(place)/rate*1e9)
				if (due-want).Abs() > 2 || s.dueBy(due+1) != i+1 || place > 0 && s.dueBy(due-2) != i {
					t.Fatalf("request %d is due at %v, want %v; %d are due by then", place, due, want, s.dueBy(due))
				}
			}
		}
		if int64(len(owners)) != st.requests {
			t.Fatalf("%d requests of %d were dealt", len(owners), st.requests)
		}
	})
}
