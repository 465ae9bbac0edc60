package budget

import (
	"sync"
	"sync/atomic"
)

const (
	// taskCost is about what a waiting request holds besides its buffers: a stack, and the state of its exchange.
	taskCost = 12 << 10
	// taskGroup is how many of a loop's tasks are counted together, so that a request seldom writes to what loops share.
	taskGroup = 32
)

// waiting is the tasks of all loops.
var waiting struct {
	tooMany atomic.Bool

	mu      sync.Mutex
	bytes   int64
	counted int64 // the part of bytes that is in process.used
}

// SetTasks records how many of the loop's tasks are waiting.
func (l *Ledger) SetTasks(n int) {
	if groups := n / taskGroup; groups != l.taskGroups {
		addWaiting(int64(groups-l.taskGroups) * taskGroup * taskCost)
		l.taskGroups = groups
	}
}

// addWaiting lets tasks take at most a quarter of the budget. They cannot shrink, and a
// crowd of long polls must not leave the messages of other clients without room.
func addWaiting(delta int64) {
	waiting.mu.Lock()
	defer waiting.mu.Unlock()
	waiting.bytes += delta
	counted := min(waiting.bytes, eighths(2))
	addUnowned(counted - waiting.counted)
	waiting.counted = counted
	// A small budget that the user has set says nothing of the memory that there is for stacks.
	waiting.tooMany.Store(waiting.bytes/2 > max(Limit(), process.defaultLimit.Load()))
}

// TooManyWaiting reports whether waiting tasks hold twice the budget, which
// is half of a memory limit. New requests should then be refused.
func TooManyWaiting() bool { return waiting.tooMany.Load() }
