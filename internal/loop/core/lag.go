package core

import "time"

const (
	// sustainedLag is how long turns must have been slow for a loop to count as overloaded.
	sustainedLag = time.Second
	// oneStall is the most that one turn adds at a time, so that a single stall, or a
	// stopped process, is no overload however long it lasted.
	oneStall = sustainedLag / 4
	// longTurn is how often a turn that goes on through many callbacks counts afresh.
	longTurn = sustainedLag / 2
	// longestGrace bounds the time that a loop gets to work off a stall's backlog.
	longestGrace = 10 * time.Second
	// napped is a poll so long that whatever ended it had not been waiting.
	napped = time.Millisecond
)

// lagGauge tells sustained overload from a stall. Its turns end when I/O has been
// dispatched, so the age of one is how long the input at hand may have waited.
type lagGauge struct {
	limit     time.Duration // a longer turn is slow; 0 if nobody watches
	turnStart time.Duration
	countedTo time.Duration
	// level rises with time in slow turns, and falls twice as fast with other time.
	level      time.Duration
	graceUntil time.Duration
}

func (g *lagGauge) slow(now time.Duration) bool { return g.limit > 0 && now-g.turnStart > g.limit }

// polled leaves sleep out of the turns.
func (g *lagGauge) polled(from, to time.Duration) {
	if to-from >= napped {
		g.endTurn(from)
		g.turnStart = to
	}
}

func (g *lagGauge) endTurn(now time.Duration) {
	if g.slow(now) {
		g.count(now, 0)
	}
	g.turnStart = now
}

// count brings the level up to date within a slow turn, if at least least of it is uncounted.
func (g *lagGauge) count(now, least time.Duration) {
	if g.countedTo < g.turnStart {
		g.level = max(g.level-2*(g.turnStart-g.countedTo), 0)
		g.countedTo = g.turnStart
	}
	if uncounted := now - g.countedTo; uncounted >= least {
		if uncounted >= sustainedLag && g.level < oneStall {
			g.graceUntil = now + min(2*uncounted, longestGrace) // enough for a loop that is two thirds busy
		}
		g.level = min(g.level+min(uncounted, oneStall), sustainedLag+oneStall)
		g.countedTo = now
	}
}

// overloaded reports whether the turn is slow by now, after a second of slow turns.
// Work that comes early in a turn is thus still done, at the loop's full capacity.
func (g *lagGauge) overloaded(now time.Duration) bool {
	if !g.slow(now) {
		return false
	}
	g.count(now, longTurn)
	return g.level >= sustainedLag && now >= g.graceUntil
}

// WatchLag sets the length from which a turn is slow.
func (l *Loop) WatchLag(limit time.Duration) { l.lag.limit = limit }

// Overloaded reports whether new work has waited past that limit, and turns have been slow for a second.
func (l *Loop) Overloaded() bool {
	if l.now-l.lag.countedTo < sustainedLag && l.lag.level > 0 {
		l.Clock() // worth its cost only now
	}
	return l.lag.overloaded(l.now)
}
