package tlsstream

import (
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
)

// holder is a Stream as the memory budget sees it.
type holder Stream

// Evict implements [budget.Holder].
func (h *holder) Evict() {
	s := (*Stream)(h)
	s.later(func() { s.fail(budget.ErrExhausted) })
}

// AwaitsPeer implements [budget.Staller]. The stream's owner watches a peer that does not take its output.
func (h *holder) AwaitsPeer() bool {
	s := (*Stream)(h)
	return s.reading && !s.backlog && (s.unopened != nil || s.unfinishedMessage() > 0)
}

// unfinishedMessage returns the memory that crypto/tls holds for part of a message that follows the handshake.
func (s *Stream) unfinishedMessage() int {
	if !buffersKnown || s.hs != nil || s.tls == nil || s.events == nil {
		return 0
	}
	return buffersOf(s.tls).handshake.Cap()
}

// keep adds p to the input that is not yet opened.
func (s *Stream) keep(p []byte) {
	if len(p) > 0 {
		s.unopened = buffer.Append(s.unopened, p)
	}
	s.count()
}

// count follows any change to the records that s holds, in either direction.
func (s *Stream) count() {
	held := s.out.CapWith(0)
	if s.unopened != nil {
		held += cap(s.unopened.B)
	}
	held += s.unfinishedMessage()
	switch {
	case held > budget.Allowance:
		if s.account == nil {
			s.account = new(budget.Account)
		}
		s.account.Set(s.host.core.Ledger(), (*holder)(s), held)
	case s.account != nil:
		s.account.Release()
		s.account = nil
	}
}

func (s *Stream) releaseMemory() {
	s.out.Skip(s.out.Len())
	if s.unopened != nil {
		s.unopened.Put()
		s.unopened = nil
	}
	s.count()
}
