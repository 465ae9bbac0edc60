package timerwheel

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

type modelled struct {
	timer Timer
	tick  int64
}

func (*modelled) Run() {}

func TestPopsLikeAStableSort(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		span := func() int64 { return rng.Int64N(1 << rng.IntN(30)) }
		var w Wheel
		var model []*modelled
		var now int64
		for range 300 {
			switch op := rng.IntN(10); {
			case op < 5:
				m := &modelled{tick: now + span()}
				if len(model) > 0 && op == 0 {
					m.tick = max(now, model[rng.IntN(len(model))].tick)
				}
				w.Set(&m.timer, m.tick, m)
				model = append(model, m)
			case op < 7 && len(model) > 0:
				i := rng.IntN(len(model))
				w.Remove(&model[i].timer)
				model = slices.Delete(model, i, i+1)
			default:
				slices.SortStableFunc(model, func(a, b *modelled) int { return cmp.Compare(a.tick, b.tick) })
				if next, ok := w.Next(); ok != (len(model) > 0) || ok && next > model[0].tick {
					t.Fatalf("seed %d: Next() = %d, %t would oversleep", seed, next, ok)
				}
				now += span()
				for ; len(model) > 0 && model[0].tick <= now; model = model[1:] {
					if got := w.Pop(now); got != model[0] {
						t.Fatalf("seed %d: popped %v, want the timer at %d", seed, got, model[0].tick)
					}
				}
				if got := w.Pop(now); got != nil {
					t.Fatalf("seed %d: popped %v early, at %d", seed, got, now)
				}
			}
		}
	}
}
