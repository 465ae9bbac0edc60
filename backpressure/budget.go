package backpressure

import (
	"fmt"

	"github.com/rota/rota/internal/loop/budget"
)

// ErrMemoryBudget is the cause when work was refused, or a stalled connection or
// stream aborted, to keep the process within its memory budget.
var ErrMemoryBudget = budget.ErrExhausted

// smallestBudget leaves room for a few connections at their watermarks.
const smallestBudget = 1 << 20

// SetMemoryBudget bounds the bytes that all of the process's connections, bodies
// and streams hold together, counted by capacity, but not what a queued object points to.
// Zero restores the default: a server's ROTA_MEMORY_BUDGET, or else a quarter of the cgroup's limit
// or of GOMEMLIMIT, or else an eighth of the machine's memory. It is safe from any goroutine.
//
// Once a quarter is spent, producers are stopped sooner and large messages take
// turns. When it runs short, new work waits or is refused, and peers that have stalled for 5 s are aborted.
func SetMemoryBudget(bytes int64) error {
	if bytes != 0 && bytes < smallestBudget {
		return fmt.Errorf("the memory budget is %d bytes: it must be at least %d, or zero for the default", bytes, smallestBudget)
	}
	budget.SetLimit(bytes)
	return nil
}

// MemoryUse returns how much of the budget is spent. It is safe from any goroutine.
func MemoryUse() (used, limit int64) { return budget.Used(), budget.Limit() }
