package stall

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/metrics"
)

func TestAStackThatIsCapturedLateIsLoggedOnceWhileTheStallGoesOn(t *testing.T) {
	var log strings.Builder
	var meter metrics.LoopMeter
	var r Record
	meter.Init(time.Now())
	r.init(&meter, slog.New(slog.NewTextHandler(&log, nil)))
	e, s := r.open(metrics.Blocked, 0), &watchedCall{seenAt: logOngoingAfter}
	for _, check := range []struct {
		stack         string
		ongoing       bool
		lines, stacks int
	}{{"", true, 1, 0}, {"", true, 1, 0}, {"main.hang", true, 2, 1}, {"main.hang", true, 2, 1}, {"main.hang", false, 3, 1}} {
		s.stack.text = check.stack
		r.update(e, s, check.ongoing)
		if got := log.String(); strings.Count(got, "\n") != check.lines || strings.Count(got, "stack=main.hang") != check.stacks {
			t.Fatalf("after %+v the log is:\n%s", check, got)
		}
	}
}
