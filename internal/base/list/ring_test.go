package list

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

func TestRingsBehaveLikeSlices(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var rings [2]Ring[int]
		var models [2][]int
		last := 0
		side, count := rapid.IntRange(0, 1), rapid.IntRange(1, 20)
		pop := func(t *rapid.T, i, n int) {
			for range min(n, len(models[i])) {
				if got := rings[i].Pop(); got != models[i][0] {
					t.Fatalf("popped %d, want %d", got, models[i][0])
				}
				models[i] = models[i][1:]
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				i := side.Draw(t, "ring")
				for range count.Draw(t, "count") {
					last++
					rings[i].Push(last)
					models[i] = append(models[i], last)
				}
			},
			"pop": func(t *rapid.T) { pop(t, side.Draw(t, "ring"), count.Draw(t, "count")) },
			"move": func(t *rapid.T) {
				i := side.Draw(t, "ring")
				rings[i].MoveTo(&rings[1-i])
				models[i], models[1-i] = nil, append(models[1-i], models[i]...)
			},
			"": func(t *rapid.T) {
				for i := range rings {
					if rings[i].Len() != len(models[i]) {
						t.Fatalf("length is %d, want %d", rings[i].Len(), len(models[i]))
					}
				}
			},
		})
		pop(t, 0, last)
		pop(t, 1, last)
	})
}

func cycle(r *Ring[*int], v *int, n int) {
	for range n {
		r.Push(v)
	}
	for range n {
		r.Pop()
	}
}

func TestSteadyRingAllocatesNothing(t *testing.T) {
	var r Ring[*int]
	if allocs := testing.AllocsPerRun(10, func() { cycle(&r, nil, keptSlots) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestEmptiedRingPinsNoMemory(t *testing.T) {
	var r Ring[*int]
	cycle(&r, new(int), 5)
	for _, v := range r.slots {
		if v != nil {
			t.Error("a popped value is still referenced")
		}
	}
	if cycle(&r, nil, keptSlots+1); len(r.slots) > keptSlots {
		t.Errorf("%d slots are kept after a burst", len(r.slots))
	}
}
