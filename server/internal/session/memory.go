package session

import (
	"fmt"

	"github.com/rota/rota/internal/loop/budget"
)

// ErrPermitTimeout means that a large message was refused memory.
var ErrPermitTimeout = fmt.Errorf("%w: a large message waited too long for its turn", budget.ErrExhausted)

// memAccount is a session's part of the memory budget.
type memAccount struct {
	account     budget.Account
	extra       int                 // what its message holds besides the input
	permit      *largeMessagePermit // nil until its message has had one
	moved       int                 // bytes in and out, since the permit was last checked
	AwaitsInput bool                // it waits for input
}

// Hold counts more besides the input.
func (s *Session) Hold(bytes int) {
	s.extra += bytes
	s.updateAccount()
}

func (s *Session) updateAccount() {
	if held := s.Input.Cap() + s.extra; held > budget.Allowance || s.account.Bytes() > 0 {
		s.count(held)
	}
}

func (s *Session) count(held int) {
	if held < s.account.Bytes() || !s.flow.Closing() {
		s.account.Set(s.Core.Ledger(), s.flow, held)
	}
	if s.permit != nil {
		s.permit.noteHeld(held)
	}
}

// ClaimRoom reports whether the memory budget has room for a reply that is about to be queued.
func (s *Session) ClaimRoom(size int) bool {
	reserved := 0
	if s.permit != nil {
		reserved, s.permit.replied = s.permit.reserved, true
		s.permit.noteHeld(s.account.Bytes())
	}
	return size/2 <= reserved || !budget.Tight() || budget.Fits(size) // a reservation is only an estimate
}

// Progress notes bytes that moved either way, so that the peer is not taken for stalled.
func (s *Session) Progress(bytes int) {
	s.moved += bytes
	s.account.Moved(bytes)
}

// EndMessage gives back what a message held.
func (s *Session) EndMessage() {
	if s.extra > 0 || s.permit != nil {
		s.releaseMessage()
	}
}

func (s *Session) releaseMessage() {
	if s.extra > 0 {
		s.Hold(-s.extra)
	}
	s.releasePermit()
}

// ReleaseMemory gives back all that the session has counted. A permit that is still awaited is given back when it comes.
func (s *Session) ReleaseMemory() {
	s.EndMessage()
	s.account.Release()
	s.uses++
}
