package stall

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rota/rota/internal/metrics"
)

// Neither leaves a stack or uses a processor, and a suspension within a check makes no look late.
func TestASuspensionWithinOneLookIsNoBlockedCallback(t *testing.T) {
	for checks, want := range map[int]metrics.Cause{1: metrics.Starved, 40: metrics.Blocked} {
		s := watchedCall{checks: checks}
		if got := s.cause(time.Second, 100*time.Millisecond); got != want {
			t.Errorf("a second that %d looks saw was put down as %q, want %q", checks, got, want)
		}
	}
}

func TestALateStackCorrectsAGuessedCause(t *testing.T) {
	for guess, shown := range map[metrics.Cause]metrics.Cause{metrics.Computing: metrics.Blocked, metrics.Blocked: metrics.Computing} {
		var log strings.Builder
		var meter metrics.LoopMeter
		meter.Init(time.Now().Add(-time.Minute))
		w := New(&meter, func() {}, 100*time.Millisecond, slog.New(slog.NewTextHandler(&log, nil)))
		s := &watchedCall{pulse: meter.Pulse(), cpu: time.Second}
		w.blame(s, guess)
		s.stack = stack{text: "main.hang", waiting: shown == metrics.Blocked}
		w.measure() // with which a check begins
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
		s := watchedCall{cpu: lasted, round: round}
		if got := s.needsRound(lasted, 100*time.Millisecond); got != want {
			t.Errorf("after a wait of %v it is measured again: %v, want %v", round, got, want)
		}
	}
}

func TestSlicesInACrowdCountOnlyForTheProcessorTimeThatTheyHeld(t *testing.T) {
	const lasted = 500 * time.Millisecond
	for cpu, want := range map[time.Duration]metrics.Cause{lasted: metrics.Computing, lasted / 3: metrics.Starved} {
		s := watchedCall{cpu: cpu, round: 100 * time.Millisecond}
		if got := s.cause(lasted, 100*time.Millisecond); got != want {
			t.Errorf("with %v of processor time it was put down as %q, want %q", cpu, got, want)
		}
	}
}

func TestTimeBeforeACallbackBeganIsNoEvidence(t *testing.T) {
	s := watchedCall{began: 2 * time.Second}
	if s.note(interval{span{0, time.Second}, time.Second, time.Second}); s.cpu != 0 || s.stopped != 0 || s.round != 0 {
		t.Errorf("got %+v", s)
	}
}

// suspendedInALook runs test with a watchdog whose look began a second ago, in which the process used no processor.
func suspendedInALook(t *testing.T, test func(*Watchdog, *metrics.LoopMeter)) {
	synctest.Test(t, func(*testing.T) {
		var meter metrics.LoopMeter
		meter.Init(time.Now())
		meter.Wake(0)
		w := New(&meter, func() {}, 200*time.Millisecond, slog.New(slog.DiscardHandler))
		w.timer = time.NewTimer(metrics.Never)
		w.measure()
		time.Sleep(time.Second)
		test(w, &meter)
	})
}

func TestASuspensionInTheMiddleOfALookIsReported(t *testing.T) {
	suspendedInALook(t, func(w *Watchdog, _ *metrics.LoopMeter) {
		w.scheduleCheck(w.checkEnded())
		time.Sleep(w.period())
		w.review(w.measure())
		if counts, _ := w.Read(); counts[metrics.Starved] != 1 {
			t.Errorf("the counts are %v", counts)
		}
	})
}

func TestASuspensionInTheMiddleOfALookBlamesNoCallback(t *testing.T) {
	for name, shown := range map[string]stack{"no stack": {}, "a system call": {text: "write", waiting: true, inKernel: true}} {
		suspendedInALook(t, func(w *Watchdog, meter *metrics.LoopMeter) {
			s := &watchedCall{pulse: meter.Pulse(), checks: 2, stack: shown}
			w.follow(s, interval{})
			if s.stall != nil {
				t.Errorf("with %s it was blamed: %+v", name, s.stall.Stall)
			}
		})
	}
}

func TestAPauseThatOverlapsAReportedOneCountsFromWhereThatEnded(t *testing.T) {
	suspendedInALook(t, func(w *Watchdog, _ *metrics.LoopMeter) {
		for _, to := range []time.Duration{400, 410, 1000} {
			w.starved(span{0, to * time.Millisecond})
		}
		if _, recent := w.Read(); len(recent) != 2 || recent[1].Duration != 600*time.Millisecond {
			t.Errorf("got %+v", recent)
		}
	})
}
