package stall

import (
	"log/slog"
	"strings"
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

func TestALateStackCorrectsAGuessedCause(t *testing.T) {
	for guess, shown := range map[vitals.Cause]vitals.Cause{vitals.Computing: vitals.Blocked, vitals.Blocked: vitals.Computing} {
		var log strings.Builder
		var meter vitals.LoopMeter
		meter.Init(time.Now().Add(-time.Minute))
		w := New(&meter, func() {}, 100*time.Millisecond, slog.New(slog.NewTextHandler(&log, nil)))
		s := &suspect{pulse: meter.Pulse(), cpu: time.Second}
		w.blame(s, guess)
		s.stack = stack{text: "main.hang", waiting: shown == vitals.Blocked}
		w.follow(s, interval{})
		counts, recent := w.Read()
		if len(recent) != 1 || recent[0].Cause != shown || !strings.Contains(log.String(), "cause="+string(shown)) {
			t.Errorf("guessed %s, and the stack shows %s: got %+v, and the log %s", guess, shown, recent, &log)
		}
		if counts[guess] != 1 || counts[shown] != 0 {
			t.Errorf("the counts are %v, want only the guess of %s", counts, guess)
		}
	}
}

func TestACrowdIsMeasuredAgainBeforeACallbackInItIsBlamed(t *testing.T) {
	const lasted = 300 * time.Millisecond
	for round, want := range map[time.Duration]bool{80 * time.Millisecond: true, 240 * time.Millisecond: false} {
		s := suspect{cpu: lasted, round: round}
		if got := s.needsRound(lasted, 100*time.Millisecond); got != want {
			t.Errorf("after a wait of %v it is measured again: %v, want %v", round, got, want)
		}
	}
}

func TestSlicesInACrowdCountOnlyForTheProcessorTimeThatTheyHeld(t *testing.T) {
	const lasted = 500 * time.Millisecond
	for cpu, want := range map[time.Duration]vitals.Cause{lasted: vitals.Computing, lasted / 3: vitals.Starved} {
		s := suspect{cpu: cpu, round: 100 * time.Millisecond}
		if got := s.cause(lasted, 100*time.Millisecond); got != want {
			t.Errorf("with %v of processor time it was put down as %q, want %q", cpu, got, want)
		}
	}
}

func TestTimeBeforeACallbackBeganIsNoEvidence(t *testing.T) {
	s := suspect{began: 2 * time.Second}
	if s.note(interval{span{0, time.Second}, time.Second, time.Second}); s.cpu != 0 || s.stopped != 0 || s.round != 0 {
		t.Errorf("got %+v", s)
	}
}
