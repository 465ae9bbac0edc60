package balance

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/scheduler"
)

const (
	// leastGap is how much less a worker's load must be than a busy one's, for connections to move.
	leastGap = 0.35
	// roomRetry is the pause before a client that is still waiting has another connection make way.
	roomRetry = 100 * time.Millisecond
	// roomPatience is how long a slow worker keeps clients waiting, as it may have the longest-idle connection.
	roomPatience = 250 * time.Millisecond
	// LongestSurvey bounds the wait for a survey's first answer.
	LongestSurvey = time.Second
)

// Reading is a loop's clock, and how much of that time it has been busy.
type Reading struct{ At, Busy time.Duration }

// loadSince returns the part of the time since an earlier reading that the loop was busy.
func (r Reading) loadSince(earlier Reading) float64 {
	return float64(r.Busy-earlier.Busy) / float64(max(r.At-earlier.At, 1))
}

// State is a worker's answer to a survey.
type State struct {
	Reading
	// Idle has how long each connection that would make way has been idle, the longest first.
	Idle []time.Duration
}

// Worker is a loop or a process as a [Coordinator] sees it. W is its own type, and P that of a port.
type Worker[W, P any] interface {
	comparable
	// Survey has answer called later on the coordinator's loop, unless the worker ends first. It reports false if
	// the worker cannot be asked. It looks for an idle connection for each of the clients that wait at port, if any.
	Survey(port P, clients int, answer func(State)) bool
	// MakeWay has the worker close its longest-idle connections for clients of port.
	MakeWay(port P, clients int)
	// Offload has the worker give connections to another, which has this load. See [LoadWatch.Offload].
	Offload(to W, load float64)
}

// Coordinator evens out the load of workers, and makes room at the connection limit. It acts
// only when a worker is busy or a client waits, so a quiet service never wakes for it. It is loop-only.
type Coordinator[W Worker[W, P], P comparable] struct {
	loop    *scheduler.Loop
	policy  Policy
	workers func() []W

	busy      []W // those that wait for the next comparison
	comparing bool
	attempts  map[P]*attempt
}

// NewCoordinator returns a coordinator of the workers that serve at each moment.
func NewCoordinator[W Worker[W, P], P comparable](loop *scheduler.Loop, policy Policy, workers func() []W) *Coordinator[W, P] {
	return &Coordinator[W, P]{loop: loop, policy: policy, workers: workers, attempts: map[P]*attempt{}}
}

// attempt is one round of making room at a port.
type attempt struct{ clients int } // that have yet to get in

type answer[W any] struct {
	worker W
	State
}

// survey calls done once all workers have answered, or once some have and its patience is over.
func (c *Coordinator[W, P]) survey(port P, clients int, patience time.Duration, done func([]answer[W])) {
	var answers []answer[W]
	var timer *scheduler.Timer
	asked, waited := 0, time.Duration(0)
	finish := func() {
		if timer != nil {
			timer.Stop()
			timer = nil
			done(answers)
		}
	}
	timer = c.loop.SetInterval(patience, func() {
		waited += patience
		if len(answers) > 0 || waited >= LongestSurvey {
			finish()
		}
	})
	for _, w := range c.workers() {
		sent := w.Survey(port, clients, func(s State) {
			answers = append(answers, answer[W]{w, s})
			if len(answers) == asked {
				finish()
			}
		})
		if sent {
			asked++
		}
	}
	if asked == 0 {
		finish()
	}
}

// NoteBusy follows a worker's report that several connections keep it busy.
func (c *Coordinator[W, P]) NoteBusy(w W) {
	if c.policy == SourceHash || slices.Contains(c.busy, w) {
		return
	}
	c.busy = append(c.busy, w)
	c.compare()
}

// compare measures every worker's load over one period.
func (c *Coordinator[W, P]) compare() {
	if c.comparing || len(c.busy) == 0 {
		return
	}
	c.comparing = true
	var noPort P
	c.survey(noPort, 0, StallThreshold, func(before []answer[W]) {
		c.loop.SetTimeout(loadPeriod, func() {
			c.survey(noPort, 0, StallThreshold, func(after []answer[W]) {
				c.pair(before, after)
				// Rest while connections move, or the next comparison would see the old loads.
				c.loop.SetTimeout(loadPeriod, func() {
					c.comparing = false
					c.compare()
				})
			})
		})
	})
}

// pair gives each busy worker a different one of the least busy.
func (c *Coordinator[W, P]) pair(before, after []answer[W]) {
	loads := map[W]float64{}
	var spare []W
	for _, last := range after {
		first := slices.IndexFunc(before, func(a answer[W]) bool { return a.worker == last.worker })
		if first < 0 {
			continue
		}
		loads[last.worker] = last.loadSince(before[first].Reading)
		if loads[last.worker] <= 1-leastGap && !slices.Contains(c.busy, last.worker) {
			spare = append(spare, last.worker)
		}
	}
	slices.SortStableFunc(spare, func(a, b W) int { return cmp.Compare(loads[a], loads[b]) })
	for _, w := range c.busy {
		load, answered := loads[w]
		if !answered {
			load = 1 // its turns are too long for that
		}
		if len(spare) > 0 && isUneven(load, loads[spare[0]]) {
			w.Offload(spare[0], loads[spare[0]])
			spare = spare[1:]
		}
	}
	c.busy = nil
}

func isUneven(load, other float64) bool { return load >= busyLoad && load-other >= leastGap }

// MakeRoom has the longest-idle connections of all workers make way for the clients that wait at port.
// Unless they are all admitted soon, it calls resume, which should look again whether any waits.
func (c *Coordinator[W, P]) MakeRoom(port P, clients int, resume func()) {
	if c.attempts[port] != nil {
		return
	}
	this := &attempt{clients}
	c.attempts[port] = this
	c.survey(port, clients, roomPatience, func(answers []answer[W]) {
		for i, share := range shareOut(answers, this.clients) {
			if share > 0 {
				answers[i].worker.MakeWay(port, share)
			}
		}
		c.loop.SetTimeout(roomRetry, func() {
			if c.attempts[port] == this {
				delete(c.attempts, port)
				resume()
			}
		})
	})
}

// shareOut returns how many of the n longest-idle connections each worker has. It uses up the answers.
func shareOut[W any](answers []answer[W], n int) []int {
	shares := make([]int, len(answers))
	for range n {
		longest := -1
		for i, a := range answers {
			if len(a.Idle) > 0 && (longest < 0 || a.Idle[0] > answers[longest].Idle[0]) {
				longest = i
			}
		}
		if longest < 0 {
			break
		}
		shares[longest]++
		answers[longest].Idle = answers[longest].Idle[1:]
	}
	return shares
}

// Admitted notes that a client of port has got in. After the last of an attempt, further ones need not wait for a retry.
func (c *Coordinator[W, P]) Admitted(port P) {
	if this := c.attempts[port]; this != nil {
		this.clients--
		if this.clients == 0 {
			delete(c.attempts, port)
		}
	}
}
