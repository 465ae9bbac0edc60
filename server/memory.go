package server

import (
	"math"
	"time"

	"github.com/rota/rota/internal/budget"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

// largeMessages shares half of a tight budget among messages that must be held
// whole. Read all at once, a burst of them would fill it with parts, and most
// would be evicted; read in turn, all finish. Its timeout refuses nobody: it only
// keeps slow senders from holding up the line, and eviction deals with those.
var largeMessages, _ = semaphore.New(semaphore.Config{Limit: 1, Queue: math.MaxInt, Timeout: 5 * time.Second})

// holdings is a link's part of the memory budget.
type holdings struct {
	account budget.Account
	besides int // what its message holds besides the input
	hadTurn bool
	turn    *semaphore.Permit
}

// hold changes what is counted besides the input.
func (k *link) hold(bytes int) {
	k.besides += bytes
	k.charge()
}

func (k *link) charge() {
	if held := k.input.Cap() + k.besides; held > budget.Allowance || k.account.Bytes() > 0 {
		k.count(held)
	}
}

func (k *link) count(held int) {
	if held < k.account.Bytes() || !k.closing() {
		k.account.Set(seam.Open(k.loop.Loop).Ledger(), k, held)
	}
}

// Evict implements [budget.Holder].
func (k *link) Evict() { k.conn.Abort(budget.ErrExhausted) }

// awaitTurn is called before a large message grows towards this size.
func (k *link) awaitTurn(t *scheduler.Task, size int) error {
	if k.hadTurn || !budget.Tight() {
		return nil
	}
	share := int(min(budget.Limit()/2, math.MaxInt))
	if largeMessages.Stats().Limit != share {
		_ = largeMessages.SetLimit(share) // it is positive
	}
	conn := k.conn
	turn, _ := largeMessages.Acquire(t, min(size, share))
	if err := t.Err(); err != nil || k.conn != conn || k.hadTurn { // a stream's task can outlive its link
		turn.Release()
		return err
	}
	k.hadTurn, k.turn = true, turn
	return nil
}

// endMessage gives back what a message held.
func (k *link) endMessage() {
	if k.besides = 0; k.hadTurn {
		k.turn.Release()
		k.hadTurn, k.turn = false, nil
	}
}

func (k *link) releaseHoldings() {
	k.endMessage()
	k.account.Release()
}
