package server

import (
	"fmt"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
)

var errNoTurn = fmt.Errorf("%w: a large message waited too long for its turn", budget.ErrExhausted)

// holdings is a link's part of the memory budget.
type holdings struct {
	account budget.Account
	besides int   // what its message holds besides the input
	turn    *turn // nil until its message has had one
	moved   int   // bytes in and out, since the turn was last checked
	wanting bool  // it waits for input
}

// hold counts more besides the input.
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
	if held < k.account.Bytes() || !k.flow.closing() {
		k.account.Set(seam.Open(k.loop.Loop).Ledger(), k.flow, held)
	}
	if k.turn != nil {
		k.turn.noteHeld(held)
	}
}

func (k *link) claimRoom(size int) bool {
	reserved := 0
	if k.turn != nil {
		reserved, k.turn.replied = k.turn.reserved, true
		k.turn.noteHeld(k.account.Bytes())
	}
	return size/2 <= reserved || !budget.Tight() || budget.Fits(size) // a reservation is only an estimate
}

func (k *link) progress(bytes int) {
	k.moved += bytes
	k.account.Moved(bytes)
}

// Evict implements [budget.Holder].
func (k *connLink) Evict() { k.conn.Abort(budget.ErrExhausted) }

// AwaitsPeer implements [budget.Staller]. While output is full, input may be left unread by Rota.
func (k *connLink) AwaitsPeer() bool {
	return k.wanting && !k.full() || seam.Open(k.loop).Blocked(k.conn)
}

// endMessage gives back what a message held.
func (k *link) endMessage() {
	if k.besides > 0 {
		k.hold(-k.besides)
	}
	k.endTurn()
}

func (k *link) releaseHoldings() {
	k.endMessage()
	k.account.Release()
}
