package primary

import (
	"testing"
	"time"
)

func TestRestartBudget(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	type death struct {
		now, life, wait time.Duration
		exhausted       bool
	}
	for name, c := range map[string]struct {
		limit  int
		deaths []death
	}{
		"a steady worker is replaced at once": {10, []death{{5 * s, 5 * s, 0, false}, {6 * s, s, 0, false}, {7 * s, s, 0, false}}},
		"failed starts back off":              {10, []death{{0, 0, 0, false}, {0, 0, 50 * ms, false}, {s, 999 * ms, 100 * ms, false}, {2 * s, 0, 200 * ms, false}}},
		"a steady life ends the back-off":     {10, []death{{0, 0, 0, false}, {0, 0, 50 * ms, false}, {2 * s, s, 0, false}, {2 * s, 0, 0, false}}},
		"a spent budget waits for the window": {2, []death{{0, s, 0, false}, {10 * s, s, 0, false}, {20 * s, s, 40 * s, true}, {61 * s, s, 9 * s, true}}},
		"old restarts are forgotten":          {1, []death{{0, s, 0, false}, {60 * s, s, 0, false}, {200 * s, s, 0, false}}},
		"the back-off outlasts the window":    {1, []death{{0, 0, 0, false}, {60*s - 10*ms, 0, 50 * ms, false}}},
	} {
		budget := restartBudget{limit: c.limit, window: time.Minute}
		for i, d := range c.deaths {
			if wait, exhausted := budget.spend(d.now, d.life); wait != d.wait || exhausted != d.exhausted {
				t.Errorf("%s: death %d gave %v and %v, want %v and %v", name, i, wait, exhausted, d.wait, d.exhausted)
			}
		}
	}
}

func TestEndlessFailuresBackOffNoFurtherThanTheBound(t *testing.T) {
	budget := restartBudget{limit: 100, window: time.Minute}
	var now, wait time.Duration
	for range 1000 {
		wait, _ = budget.spend(now, 0)
		now += wait
	}
	if wait != longestBackOff || len(budget.starts) > int(time.Minute/longestBackOff) {
		t.Errorf("it waits %v, and remembers %d starts", wait, len(budget.starts))
	}
}
