package metrics

import (
	"sync"
	"time"
)

// Failure is why a call to an upstream failed.
type Failure uint8

// The failures.
const (
	NotConnected Failure = iota
	TimedOut
	CutOff
	BadReply
	TooManyWaiting
	failures
)

func (f Failure) String() string {
	return [...]string{"connect", "timeout", "closed", "bad_reply", "queue_full"}[f]
}

// UpstreamMeter is one loop's calls to one upstream, so only a reader ever contends for its lock. Times are on that loop's clock.
type UpstreamMeter struct {
	of    *upstreamMeters
	epoch time.Duration // the Uptime at which that clock began

	mu sync.Mutex
	upstreamCounts
}

type upstreamCounts struct {
	waiting, connecting Occupancy
	retries             int64
	failures            [failures]int64
}

// upstreamMeters is all the meters of one name.
type upstreamMeters struct {
	mu     sync.Mutex
	open   map[*UpstreamMeter]struct{}
	closed upstreamCounts
}

var upstreams sharedMeters[upstreamMeters]

// OpenUpstream returns a new meter for name. Close must follow.
func OpenUpstream(name string, now time.Duration) *UpstreamMeter {
	all := upstreams.get(name)
	m := &UpstreamMeter{of: all, epoch: Uptime() - now}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[*UpstreamMeter]struct{}{}
	}
	all.open[m] = struct{}{}
	return m
}

// Close keeps m's counts in those of its name. No call may be waiting.
func (m *UpstreamMeter) Close() {
	m.of.mu.Lock()
	defer m.of.mu.Unlock()
	delete(m.of.open, m)
	m.addTo(&m.of.closed)
}

// Wait counts a call that begins to wait for its reply.
func (m *UpstreamMeter) Wait(now time.Duration) { m.change(&m.waiting, (*Occupancy).enter, now) }

// EndWait undoes Wait.
func (m *UpstreamMeter) EndWait(now time.Duration) { m.change(&m.waiting, (*Occupancy).leave, now) }

// Queue counts a call that begins to wait for a connection.
func (m *UpstreamMeter) Queue(now time.Duration) { m.change(&m.connecting, (*Occupancy).enter, now) }

// EndQueue undoes Queue.
func (m *UpstreamMeter) EndQueue(now time.Duration) { m.change(&m.connecting, (*Occupancy).leave, now) }

func (m *UpstreamMeter) change(o *Occupancy, move func(*Occupancy, time.Duration), now time.Duration) {
	m.mu.Lock()
	move(o, now)
	m.mu.Unlock()
}

// Retry counts a request that this upstream left unanswered, and that is sent again.
func (m *UpstreamMeter) Retry() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retries++
}

// Fail counts a failure.
func (m *UpstreamMeter) Fail(why Failure) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failures[why]++
}

func (m *UpstreamMeter) addTo(sum *upstreamCounts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := Uptime() - m.epoch
	sum.waiting, sum.connecting = sum.waiting.Plus(m.waiting.read(now)), sum.connecting.Plus(m.connecting.read(now))
	sum.retries += m.retries
	for why, n := range m.failures {
		sum.failures[why] += n
	}
}

// Upstreams returns the process's, by address.
func Upstreams() map[string]Upstream {
	return readAll(&upstreams, func(all *upstreamMeters) Upstream {
		all.mu.Lock()
		defer all.mu.Unlock()
		sum := all.closed
		for m := range all.open {
			m.addTo(&sum)
		}
		u := Upstream{Waiting: sum.waiting, Connecting: sum.connecting, Retries: sum.retries, Failures: map[string]int64{}}
		for why, n := range sum.failures {
			u.Failures[Failure(why).String()] = n
		}
		return u
	})
}
