package core

import (
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
)

const ms = time.Millisecond

func TestPollTimeout(t *testing.T) {
	for _, c := range []struct {
		name string
		outlook
		want time.Duration
	}{
		{"only an event can end the wait", outlook{alive: true}, seam.Forever},
		{"a timer bounds it", outlook{alive: true, hasTimer: true, nextTimer: 7 * ms}, 7 * ms},
		{"a timer is due now", outlook{alive: true, hasTimer: true}, 0},
		{"a timer 1ns overdue is not Forever", outlook{alive: true, hasTimer: true, nextTimer: -1}, 0},
		{"work is queued", outlook{alive: true, queued: true}, 0},
		{"queued work beats a timer", outlook{alive: true, queued: true, hasTimer: true, nextTimer: ms}, 0},
		{"the loop is ending", outlook{}, 0},
		{"an unreferenced timer does not delay the end", outlook{hasTimer: true, nextTimer: ms}, 0},
	} {
		if got := c.pollTimeout(); got != c.want {
			t.Errorf("%s: timeout is %v, want %v", c.name, got, c.want)
		}
	}
}
