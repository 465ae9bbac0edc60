package buffer

import (
	"sync/atomic"

	"github.com/rota/rota/internal/loop/budget"
)

// Shared is bytes that never change, which any number of [Output] queues on any loops
// refer to. They count against the memory budget once, for as long as one does.
type Shared struct {
	bytes  []byte
	queues atomic.Int64
}

// Share takes over p.
func Share(p []byte) *Shared { return &Shared{bytes: p} }

// Bytes returns the bytes, which must not be changed.
func (s *Shared) Bytes() []byte { return s.bytes }

func (s *Shared) retain() {
	if s.queues.Add(1) == 1 {
		budget.AddShared(cap(s.bytes))
	}
}

func (s *Shared) release() {
	if s.queues.Add(-1) == 0 {
		budget.AddShared(-cap(s.bytes))
	}
}
