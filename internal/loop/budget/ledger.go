package budget

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/timerwheel"
)

// A holder has stalled after so many checks in a row without progress. Checks are
// counted, and not time, so that no peer is blamed for a loop that was held up.
const (
	checkPeriod   = time.Second
	stalledChecks = 6 // the first may come at once, so this is at least 5 s
)

// A ledger tells the process of changes once in a turn, or when they reach 1/publishedPart of the budget. Most
// buffers come and go within a turn, and would otherwise have every core write to one word for every request.
const publishedPart = 2048

// Host is the loop that a ledger belongs to.
type Host interface {
	// After returns the clock reading that lies d ahead.
	After(d time.Duration) time.Duration
	// ArmBy makes t run r no later than due.
	ArmBy(t *timerwheel.Timer, due time.Duration, r seam.Runner)
	// Evicted reports, now and then, that holders are being evicted.
	Evicted()
}

// Ledger is one loop's accounts. It is loop-only.
type Ledger struct {
	host     Host
	accounts list.List[*Account]
	timer    timerwheel.Timer
	reports  rate.Sometimes

	taskGroups  int
	held        atomic.Int64 // by all its accounts; any goroutine may read it
	unpublished struct{ used, output int64 }
}

// Open precedes any use of l.
func (l *Ledger) Open(host Host) {
	Limit() // the default reads files, which must not wait until the loop is busy
	l.host, l.reports.Interval = host, 10*time.Second
	process.ledgers.Store(l, nil)
}

// Close gives back what l's accounts still hold.
func (l *Ledger) Close() {
	l.SetTasks(0)
	for l.accounts.Front() != nil {
		l.accounts.Front().Value.Release()
	}
	l.Publish()
	process.ledgers.Delete(l)
}

func (l *Ledger) count(growth int64, isOutput bool) {
	l.held.Add(growth)
	l.unpublished.used += growth
	if isOutput {
		l.unpublished.output += growth
	}
	if change := l.unpublished.used; max(change, -change) >= Limit()/publishedPart || Tight() {
		l.Publish()
	}
}

// Publish brings the process's totals up to date. A loop calls it before it polls.
func (l *Ledger) Publish() {
	if l.unpublished.used != 0 {
		process.used.Add(l.unpublished.used)
	}
	if l.unpublished.output != 0 {
		process.output.Add(l.unpublished.output)
	}
	l.unpublished.used, l.unpublished.output = 0, 0
}

func (l *Ledger) add(a *Account) {
	l.accounts.PushBack(&a.node)
	l.checkLater()
}

func (l *Ledger) checkLater() {
	if !l.timer.Armed() {
		l.host.ArmBy(&l.timer, l.host.After(checkPeriod), (*ledgerCheck)(l))
	}
}

type ledgerCheck Ledger

func (c *ledgerCheck) Run() {
	l := (*Ledger)(c)
	if Tight() || process.waiters.Load() > 0 {
		l.evictStalled()
	}
	if l.accounts.Front() != nil {
		l.checkLater()
	}
}

// evictStalled begins with the longest stalled, and stops once nobody needs the memory.
func (l *Ledger) evictStalled() {
	var stalled []*Account
	for _, a := range l.accounts.Values() {
		a.check()
		if a.stalls >= stalledChecks {
			stalled = append(stalled, a)
		}
	}
	slices.SortStableFunc(stalled, func(a, b *Account) int { return cmp.Compare(b.stalls, a.stalls) })
	for _, a := range stalled {
		if a.bytes > 0 && (Crowded() || process.waiters.Load() > 0) { // one eviction can release several accounts
			a.evict()
		}
	}
}
