// Package budget bounds the bytes that all of a process's loops have buffered.
//
// Whatever holds bytes has an [Account] in its loop's [Ledger]. As the budget fills, buffers
// shrink and new work waits or is refused. A holder is evicted only if its peer has stalled.
package budget

import (
	"errors"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// Allowance is what a holder may keep uncounted, as part of its fixed cost.
	// Evicting one so small would free nothing, and most requests stay within it.
	Allowance = 4 << 10
	// SmallestPiece lets a stream go on within its allowance.
	SmallestPiece = Allowance / 2
	// LargestPiece is the most that a stream holds in one buffer.
	LargestPiece = 64 << 10
)

// ErrExhausted is the cause of an eviction or a refusal.
var ErrExhausted = errors.New("the memory budget is exhausted")

// process is the one budget, which all loops share.
var process struct {
	used      atomic.Int64 // as far as the ledgers have published
	unowned   atomic.Int64 // the part of used that is in no ledger
	output    atomic.Int64 // the part of used that only waits for peers to read it
	reserved  atomic.Int64 // for messages that are still arriving; not part of used
	waiters   atomic.Int64
	evictions atomic.Int64
	setLimit  atomic.Int64 // 0 for the default

	operatorLimit atomic.Int64 // from the environment, or 0
	defaultLimit  atomic.Int64 // 0 until it is needed
	ledgers       sync.Map     // of *Ledger
}

// SetProcesses bases the default budget on an equal part of the cgroup or machine, which n processes share.
func SetProcesses(n int) {
	cgroup, _ := memlimit.FromCgroup()  // 0 where there is no limit
	machine, _ := memlimit.FromSystem() // 0 where it is unknown
	part := func(bytes uint64) int64 { return int64(min(bytes/uint64(n), math.MaxInt64)) }
	limit := share(part(cgroup), debug.SetMemoryLimit(-1), part(machine))
	process.defaultLimit.Store(min(max(limit, 1), math.MaxInt/4))
}

// share returns the budget for a process under these limits, any of which may be absent.
func share(cgroup, runtimeLimit, machine int64) int64 {
	if cgroup == 0 {
		cgroup = math.MaxInt64
	}
	switch least := min(cgroup, runtimeLimit); {
	case least < math.MaxInt64:
		return least / 4
	case machine > 0:
		return machine / 8 // other programs need it too
	default:
		return 256 << 20
	}
}

// Used returns the bytes that are held. It asks every loop's ledger, so it is for reports.
func Used() int64 {
	used := process.unowned.Load()
	for ledger := range process.ledgers.Range {
		used += ledger.(*Ledger).held.Load()
	}
	return used
}

// Estimate is Used without the loops' small changes in their present turns. It is one load, and decisions go by it.
func Estimate() int64 { return process.used.Load() }

// addUnowned counts bytes that are in no ledger.
func addUnowned(delta int64) {
	process.unowned.Add(delta)
	process.used.Add(delta)
}

// Evictions returns how many holders have been aborted.
func Evictions() int64 { return process.evictions.Load() }

// Limit returns the budget.
func Limit() int64 {
	if limit := process.setLimit.Load(); limit > 0 {
		return limit
	}
	if limit := process.operatorLimit.Load(); limit > 0 {
		return limit
	}
	if process.defaultLimit.Load() == 0 {
		SetProcesses(1)
	}
	return process.defaultLimit.Load()
}

// SetLimit replaces the budget. Zero restores the default.
func SetLimit(bytes int64) {
	process.setLimit.Store(bytes)
	addWaiting(0)
}

// SetOperatorLimit replaces the default, and gives way to [SetLimit]. Zero restores the default.
func SetOperatorLimit(bytes int64) { process.operatorLimit.Store(bytes) }

func eighths(n int64) int64 { return Limit() / 8 * n }

// Tight reports whether so much is held that producers should buffer as little as they can.
func Tight() bool { return Estimate() != 0 && pastEighths(2) }

// Crowded reports whether there is no room for another large message.
func Crowded() bool { return pastEighths(6) }

// Exhausted reports whether holders should keep to their allowance.
func Exhausted() bool { return Estimate() != 0 && pastEighths(7) }

// pastEighths is kept apart, so that its callers can be inlined and cost nothing while nothing is held.
//
//go:noinline
func pastEighths(n int64) bool { return Estimate() > eighths(n) }

// Backlogged reports whether output alone exhausts the budget. Waiting for
// that to pass cannot deadlock, as peers either read their output or are evicted.
func Backlogged() bool { return process.output.Load() > eighths(7) }

// Piece returns how much to read or write at a time, at most most.
func Piece(most int) int {
	if Exhausted() {
		return min(most, SmallestPiece)
	}
	return Send(most)
}

// Send is Piece for output that is queued already, which must leave quickly to free its memory.
func Send(most int) int {
	if Tight() {
		return min(most, 16<<10)
	}
	return most
}

// Fits reports whether there is room to hold a message of n bytes. The last of it is kept for smaller ones.
func Fits(n int) bool { return Estimate()+process.reserved.Load()+int64(n) <= ceiling(n) }

func ceiling(n int) int64 {
	switch {
	case n <= LargestPiece:
		return Limit()
	case isModest(n):
		return eighths(7)
	default:
		return eighths(6)
	}
}

func isModest(n int) bool { return n <= LargestPiece || int64(n) <= Limit()/256 }

// FitsCopy is Fits for bytes that could also be sent from where they are, and so get less of the budget.
func FitsCopy(n int) bool {
	if isModest(n) {
		return Estimate()+process.reserved.Load()+int64(n) <= eighths(7)
	}
	return Estimate()+process.reserved.Load()+2*int64(n) <= eighths(4)
}

// TryReserve sets n bytes aside, if they fit. A message that has begun may go further, as its end frees more than that.
func TryReserve(n int, begun bool) bool {
	most := eighths(6)
	if begun || isModest(n) {
		most = eighths(7)
	}
	if Estimate()+process.reserved.Add(int64(n)) <= most {
		return true
	}
	process.reserved.Add(-int64(n))
	return false
}

// Reserve changes what is set aside, whether it fits or not.
func Reserve(delta int) { process.reserved.Add(int64(delta)) }

// AddWaiters changes the count of those who wait for memory, for whom stalled holders are evicted.
func AddWaiters(delta int) { process.waiters.Add(int64(delta)) }

// AddShared changes the count of output that many holders refer to, and none counts.
func AddShared(delta int) {
	addUnowned(int64(delta))
	process.output.Add(int64(delta))
}
