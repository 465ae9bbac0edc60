package core

import "time"

// napped is a poll so long that whatever ended it had not been waiting.
const napped = time.Millisecond

// lagGauge knows how long the loop may have overlooked something that was ready.
type lagGauge struct {
	polledAt   time.Duration // when the last poll ended
	blindFrom  time.Duration // when the one before ended, unless the last one slept
	turnBefore time.Duration // the length of the turn before that
}

func (g *lagGauge) polled(from, to time.Duration) {
	g.turnBefore = g.polledAt - g.blindFrom
	g.blindFrom, g.polledAt = g.polledAt, to
	if to-from >= napped {
		g.blindFrom = to
	}
}

// PolledAt returns when the loop last polled for I/O.
func (l *Loop) PolledAt() time.Duration { return l.lag.polledAt }

// UsualTurn returns the length of the shorter of the last two turns, which one stall does not change.
func (l *Loop) UsualTurn() time.Duration {
	return min(l.lag.polledAt-l.lag.blindFrom, l.lag.turnBefore)
}

// BlindFrom returns the earliest time at which the input, timer or delivery at hand can have become ready.
func (l *Loop) BlindFrom() time.Duration { return l.lag.blindFrom }
