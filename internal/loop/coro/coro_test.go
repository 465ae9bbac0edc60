package coro

import (
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/rota/rota/internal/base/seam"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestBodyAdvancesOneYieldPerResume(t *testing.T) {
	var p Pool
	defer p.Close()
	var c *Coro
	steps := 0
	c = p.Get(seam.Func(func() {
		steps++
		c.Yield()
		steps++
	}))
	if steps != 0 {
		t.Fatal("the body ran before it was resumed")
	}
	for want := 1; want <= 2; want++ {
		if ended := p.Resume(c); steps != want || ended != (want == 2) {
			t.Fatalf("resume %d: %d steps, ended %t", want, steps, ended)
		}
	}
	if next := p.Get(seam.Func(func() { steps++ })); !p.Resume(next) || next != c || steps != 3 {
		t.Error("the coroutine did not serve the next body")
	}
}

func TestGoexitSparesTheResumerAndRetiresTheCoroutine(t *testing.T) {
	var p Pool
	defer p.Close()
	if !p.Resume(p.Get(seam.Func(runtime.Goexit))) {
		t.Error("the body has not ended")
	}
	if len(p.idle) != 0 {
		t.Error("an exiting coroutine was kept")
	}
}

func TestBurstLeavesABoundedPool(t *testing.T) {
	var p Pool
	defer p.Close()
	var burst []*Coro
	for range keptIdle + 10 {
		burst = append(burst, p.Get(seam.Func(func() {})))
	}
	for _, c := range burst {
		p.Resume(c)
	}
	if len(p.idle) != keptIdle {
		t.Errorf("%d coroutines are kept, want %d", len(p.idle), keptIdle)
	}
}
