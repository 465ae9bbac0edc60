// Package budget bounds the bytes that all of a process's loops have buffered.
//
// Whatever holds bytes has an [Account] in its loop's [Ledger]. Nothing waits
// indefinitely for memory, so holders cannot deadlock: when the budget is nearly
// spent, the one that has gone longest without progress is evicted.
package budget

import (
	"errors"
	"math"
	"runtime/debug"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Allowance is what a holder may keep uncounted, as part of its fixed cost.
// Evicting one so small would free nothing, and most requests stay within it.
const Allowance = 4 << 10

// ErrExhausted is the cause of an eviction.
var ErrExhausted = errors.New("the memory budget is exhausted")

var (
	used      atomic.Int64
	evictions atomic.Int64
	setLimit  atomic.Int64 // 0 for the default
	// moments orders progress on all loops, without reading a clock.
	moments atomic.Int64

	defaultLimit atomic.Int64 // 0 until it is needed
)

// SetProcesses bases the default budget on an equal part of the cgroup, which n processes share.
func SetProcesses(n int) {
	cgroup, _ := memlimit.FromCgroup() // 0 where there is no limit
	defaultLimit.Store(max(share(int64(min(cgroup/uint64(n), math.MaxInt64)), debug.SetMemoryLimit(-1)), 1))
}

// share returns the budget for a process under these limits, either of which may be absent.
func share(cgroup, runtimeLimit int64) int64 {
	if cgroup == 0 {
		cgroup = math.MaxInt64
	}
	if least := min(cgroup, runtimeLimit); least < math.MaxInt64 {
		return least / 4
	}
	return 256 << 20
}

// Used returns the bytes that are held.
func Used() int64 { return used.Load() }

// Evictions returns how many holders have been aborted.
func Evictions() int64 { return evictions.Load() }

// Limit returns the budget.
func Limit() int64 {
	if limit := setLimit.Load(); limit > 0 {
		return limit
	}
	if defaultLimit.Load() == 0 {
		SetProcesses(1)
	}
	return defaultLimit.Load()
}

// SetLimit replaces the budget. Zero restores the default.
func SetLimit(bytes int64) { setLimit.Store(bytes) }

// Tight reports whether so much is held that producers should buffer as little as they can.
func Tight() bool { return Used() > Limit()/4 }

// Piece returns how much to read or write at a time, at most most.
func Piece(most int) int {
	if Tight() {
		return min(most, 16<<10)
	}
	return most
}

// exhausted leaves some of the budget for the time that another loop takes to evict.
func exhausted() bool {
	limit := Limit()
	return Used() > limit-limit/8
}
