package exchange

// A goroutine that sends normally waits for the loop. But the loop may be waiting for that goroutine, or for a
// lock that it holds. So while the loop is held up, the goroutine leaves its bytes and goes on.

import (
	"sync/atomic"

	"github.com/rota/rota/internal/loop/budget"
)

// RunAhead counts such bytes, for one request and in the memory budget. It is safe from any goroutine.
type RunAhead struct{ bytes atomic.Int64 }

// runAheadCost makes empty sends count too.
const runAheadCost = 128

// Admit reports whether size more bytes may be left for the loop of s, and if so counts them.
func (a *RunAhead) Admit(s *Service, size int) bool {
	if !s.Core.HeldUp() || a.bytes.Load()+int64(size) > int64(s.Cfg.Watermarks.Max) || !budget.FitsCopy(size) {
		return false
	}
	a.bytes.Add(int64(size + runAheadCost))
	budget.Reserve(size + runAheadCost)
	return true
}

// release undoes one admit.
func (a *RunAhead) release(size int) {
	a.bytes.Add(-int64(size + runAheadCost))
	budget.Reserve(-size - runAheadCost)
}

// ReleaseAll undoes every admit so far.
func (a *RunAhead) ReleaseAll() {
	if a.bytes.Load() != 0 {
		budget.Reserve(-int(a.bytes.Swap(0)))
	}
}
