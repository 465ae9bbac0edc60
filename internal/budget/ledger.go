package budget

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/list"
	"github.com/rota/rota/internal/seam"
)

// Host is the loop that a ledger belongs to.
type Host interface {
	// Deliver runs r on the loop. It is safe from any goroutine.
	Deliver(r seam.Runner) bool
	// Evicted reports, now and then, that holders are being evicted.
	Evicted()
}

// Ledger is one loop's accounts. It is loop-only.
type Ledger struct {
	host     Host
	accounts list.List[*Account] // the longest stalled first
	reports  rate.Sometimes

	oldest atomic.Int64 // the first account's moment, or 0, for other loops to compare
	asked  atomic.Bool  // by another loop, to evict
}

var ledgers sync.Map // of *Ledger

// Open makes l one of the process's ledgers.
func (l *Ledger) Open(host Host) {
	Limit() // the default reads files, which must not wait until the loop is busy
	l.host, l.reports.Interval = host, 10*time.Second
	ledgers.Store(l, nil)
}

// Close gives back what l's accounts still hold.
func (l *Ledger) Close() {
	ledgers.Delete(l)
	for l.accounts.Front() != nil {
		l.accounts.Front().Value.Release()
	}
}

func (l *Ledger) publish() {
	var oldest int64
	if first := l.accounts.Front(); first != nil {
		oldest = first.Value.moment
	}
	l.oldest.Store(oldest)
}

// relieve evicts until the budget has room, or hands that to the loop with a staler account.
func (l *Ledger) relieve() {
	for exhausted() {
		if other := stalest(); other != l && other != nil {
			other.ask()
			// That loop may be stuck, and must not be able to lift the bound.
			if Used() <= Limit() {
				return
			}
		}
		if l.accounts.Front() == nil {
			return
		}
		l.accounts.Front().Value.evict()
	}
}

func (l *Ledger) ask() {
	if !l.asked.Swap(true) {
		l.host.Deliver(seam.Func(func() {
			l.asked.Store(false)
			l.relieve()
		}))
	}
}

func stalest() (found *Ledger) {
	earliest := int64(math.MaxInt64)
	for key := range ledgers.Range {
		l := key.(*Ledger)
		if moment := l.oldest.Load(); moment != 0 && moment < earliest {
			found, earliest = l, moment
		}
	}
	return found
}
