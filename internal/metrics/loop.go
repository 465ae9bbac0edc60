package metrics

import (
	"math"
	"sync"
	"time"
)

const (
	// Never is the end of a sleep that only an event can end.
	Never time.Duration = math.MaxInt64
	// timerSlack is how late a sleep may end for no other reason than the timers' precision.
	timerSlack = 2 * time.Millisecond
)

// LoopMeter measures a loop. The loop takes the lock twice in a turn, as it falls asleep and as it wakes.
type LoopMeter struct {
	Heart
	epoch time.Time

	// These are the loop's own.
	turn      phaseTimes
	enteredAt time.Duration
	heldFrom  time.Duration // the earliest that the input at hand can have come

	mu        sync.Mutex
	awake     bool
	wokeAt    time.Duration
	due       time.Duration // when its sleep should end
	queues    Queues
	phases    phaseTimes
	busyShown time.Duration
	starved   time.Duration
	lag       lagTotal
	holds     Distribution
	recent    window
	onWake    chan struct{} // closed when the loop wakes; nil unless Awake has been called
}

type phaseTimes [Asleep]time.Duration

func (p *phaseTimes) sum() (total time.Duration) {
	for _, d := range p {
		total += d
	}
	return total
}

// Init precedes any other use. Times are durations since epoch.
func (m *LoopMeter) Init(epoch time.Time) { m.epoch, m.phase, m.due = epoch, Asleep, Never }

// Clock is safe from any goroutine.
func (m *LoopMeter) Clock() time.Duration { return time.Since(m.epoch) }

// Enter begins a phase. It is loop-only.
func (m *LoopMeter) Enter(phase Phase, now time.Duration) {
	m.turn[m.phase] += now - m.enteredAt
	m.phase, m.enteredAt = phase, now
	m.beat(now)
}

// Sleep precedes a wait for events that should end by due. It is loop-only.
func (m *LoopMeter) Sleep(now, due time.Duration, queues Queues) {
	m.Enter(Asleep, now)
	m.mu.Lock()
	for phase, d := range m.turn {
		m.phases[phase] += d
	}
	m.hold(m.wokeAt, now, &m.turn)
	m.awake, m.due, m.queues = false, due, queues
	m.mu.Unlock()
	m.turn = phaseTimes{}
}

// Wake follows that wait. It is loop-only.
func (m *LoopMeter) Wake(now time.Duration) {
	m.mu.Lock()
	due, late := m.due, now-m.due > timerSlack
	if late {
		m.starved += now - due
		m.hold(due, now, &phaseTimes{})
	}
	// A sleep that was over at once says that something had come during the turn before it.
	m.heldFrom = min(due, now)
	if m.heldFrom-m.enteredAt < time.Millisecond {
		m.heldFrom = m.wokeAt
	} else if !late {
		m.heldFrom = now
	}
	m.awake, m.wokeAt = true, now
	if m.onWake != nil {
		close(m.onWake)
		m.onWake = nil
	}
	m.mu.Unlock()
	if late && m.watcher != nil {
		m.watcher.Overslept(due, now)
	}
	m.phase, m.enteredAt = Poll, now
	m.beat(now)
}

// Awake returns a channel that is closed once the loop is awake, which it may be already.
func (m *LoopMeter) Awake() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.awake {
		already := make(chan struct{})
		close(already)
		return already
	}
	if m.onWake == nil {
		m.onWake = make(chan struct{})
	}
	return m.onWake
}

// Busy returns [Loop.Busy].
func (m *LoopMeter) Busy() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.busy(m.Clock())
}

func (m *LoopMeter) busy(now time.Duration) time.Duration {
	busy := m.phases.sum()
	if m.awake {
		busy += now - m.wokeAt
	}
	m.busyShown = max(m.busyShown, busy) // the loop reads its clock outside the lock, and a counter must not fall
	return m.busyShown
}

// WokeAt returns when the loop last found input. It is loop-only.
func (m *LoopMeter) WokeAt() time.Duration { return m.wokeAt }

// Summon records that the caller is about to wake the loop, so that any delay counts as lag.
func (m *LoopMeter) Summon() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.due = min(m.due, m.Clock())
}

// Overdue reports whether the loop should have woken by now.
func (m *LoopMeter) Overdue() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.due <= m.Clock()
}

// hold records a time in which the loop took no input.
func (m *LoopMeter) hold(from, to time.Duration, phases *phaseTimes) {
	m.lag.hold(from, to)
	m.holds.Record(to - from)
	m.recent.hold(from, to, phases)
}

// heldSince returns when input that is waiting now may have arrived.
func (m *LoopMeter) heldSince(now time.Duration) time.Duration {
	if m.awake {
		return m.wokeAt
	}
	return min(m.due, now)
}

// Recent returns the loop's health over about the last span.
func (m *LoopMeter) Recent(span time.Duration) Recent {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.Clock()
	var underWay phaseTimes
	if m.awake {
		// The phase is the poll's if the loop is just waking or falling asleep.
		if phase := m.Pulse().Phase(); phase != Asleep {
			underWay[phase] = now - m.wokeAt
		} else {
			underWay[Poll] = now - m.wokeAt
		}
	}
	recent := m.recent.read(span, m.heldSince(now), now, &underWay)
	recent.Queues = m.queues
	return recent
}

// Read returns the loop's part of a snapshot.
func (m *LoopMeter) Read() Loop {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, q := m.Clock(), m.queues
	held := now - m.heldSince(now)
	loop := Loop{
		Busy: m.busy(now), Phases: map[string]time.Duration{}, Starved: m.starved, Lag: m.lag.read(now - held), Holds: m.holds.Clone(), Held: held,
		SecondMax: max(held, m.recent.longest(time.Second, now)), MinuteMax: max(held, m.recent.longest(LongestWindow, now)),
		Queues: map[string]int64{
			"timers": int64(q.Timers), "pending": int64(q.Pending), "posted": int64(q.Posted), "immediates": int64(q.Immediates),
			"slices": int64(q.Slices), "closing": int64(q.Closing), "tasks": int64(q.Tasks),
		},
	}
	for phase, d := range m.phases {
		loop.Phases[Phase(phase).String()] = d
	}
	return loop
}
