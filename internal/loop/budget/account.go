package budget

import "github.com/rota/rota/internal/base/list"

const (
	// Stride is the least that counts as progress, so that a trickle keeps nobody fresh.
	Stride = 16 << 10
	// mostPaced is more than a holder keeps that heeds backpressure.
	mostPaced = 4 * LargestPiece
)

// Holder is what an account counts for.
type Holder interface {
	// Evict fails the holder with [ErrExhausted], so that it lets go of its bytes.
	// It may be called inside the holder's own write, and must run no callbacks.
	Evict()
}

// Staller is a holder that a peer can hold up. No other is evicted for a lack of progress.
type Staller interface {
	// AwaitsPeer reports whether the next move is the peer's, and not Rota's or a
	// handler's. It is called once a second while memory is tight.
	AwaitsPeer() bool
}

// Account is one holder's part of the budget. It is loop-only, and its zero value holds nothing.
type Account struct {
	ledger   *Ledger
	holder   Holder
	node     list.Node[*Account]
	bytes    int
	moved    int   // since its last progress
	stalls   int32 // checks since then
	isOutput bool
}

// Bytes returns what is counted.
func (a *Account) Bytes() int { return a.bytes }

// Set records that holder now keeps this capacity. A holder that grows beyond all bounds is evicted at once.
func (a *Account) Set(ledger *Ledger, holder Holder, capacity int) {
	if capacity <= Allowance {
		a.Release()
		return
	}
	a.set(ledger, holder, capacity)
}

// SetOutput is Set for a queue of length bytes that wait for a peer to read them. Those that
// it shares take none of its capacity, yet it can be evicted for them.
func (a *Account) SetOutput(ledger *Ledger, holder Holder, capacity, length int) {
	if max(capacity, length) <= Allowance {
		a.Release()
		return
	}
	a.isOutput = true
	a.set(ledger, holder, max(capacity, 1))
}

func (a *Account) set(ledger *Ledger, holder Holder, capacity int) {
	if !a.node.Linked() {
		a.ledger, a.holder, a.node.Value = ledger, holder, a
		ledger.add(a)
	}
	grew := capacity > a.bytes
	a.count(capacity)
	// Only what cannot be made to wait gets this far, such as a write that never awaits.
	if grew && capacity > LargestPiece && (int64(capacity) > Limit() || capacity > mostPaced && Estimate()/2 > Limit()) {
		a.evict()
	}
}

func (a *Account) count(capacity int) {
	growth := int64(capacity - a.bytes)
	a.bytes = capacity
	a.ledger.count(growth, a.isOutput)
}

// Moved records that n bytes arrived or left.
func (a *Account) Moved(n int) {
	if a.bytes > 0 {
		a.moved = min(a.moved+n, Stride)
	}
}

// Release records that the holder keeps nothing.
func (a *Account) Release() {
	if a.bytes == 0 {
		return
	}
	a.count(0)
	a.ledger.accounts.Remove(&a.node)
	*a = Account{}
}

// check counts one more period without progress, or starts afresh.
func (a *Account) check() {
	staller, ok := a.holder.(Staller)
	if ok && staller.AwaitsPeer() && a.moved < Stride {
		a.stalls++
	} else {
		a.moved, a.stalls = 0, 0
	}
}

func (a *Account) evict() {
	ledger, holder := a.ledger, a.holder
	a.Release()
	process.evictions.Add(1)
	holder.Evict()
	ledger.reports.Do(ledger.host.Evicted)
}
