package stall

import (
	"testing"
	"time"

	"github.com/rota/rota/internal/vitals"
)

// Neither leaves a stack or uses a processor, and a suspension within a look makes no look late.
func TestASuspensionWithinOneLookIsNoBlockedCallback(t *testing.T) {
	for looks, want := range map[int]vitals.Cause{1: vitals.Starved, 40: vitals.Blocked} {
		s := suspect{looks: looks}
		if got := s.cause(time.Second, 100*time.Millisecond); got != want {
			t.Errorf("a second that %d looks saw was put down as %q, want %q", looks, got, want)
		}
	}
}
