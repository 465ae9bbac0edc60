package bench

import (
	"math"
	"time"
)

// share is one loop's part of a run. The run's requests go to its connections round
// robin, and its connections to its loops, so each loop has work in proportion to its connections.
type share struct{ loop, loops, connections int64 }

// of returns how many of the run's first n requests, or connections, are this loop's.
func (s share) of(n int64) int64 {
	inRound := func(n int64) int64 { return (n - s.loop + s.loops - 1) / s.loops }
	return n/s.connections*inRound(s.connections) + inRound(n%s.connections)
}

// place returns where this loop's request i comes in the run.
func (s share) place(i int64) int64 {
	own := s.of(s.connections)
	return i/own*s.connections + i%own*s.loops + s.loop
}

// stage is the warm-up or the measurement, on the run's clock.
type stage struct {
	from, until time.Duration
	requests    int64 // 0 for no limit
}

// schedule says which requests a loop owes in a stage. It is arithmetic, so a backlog takes no memory.
type schedule struct {
	share
	from  time.Duration
	rate  float64 // of the whole run; 0 in a closed loop
	quota int64
	first int64 // where its requests begin in the rotation of targets
}

func newSchedule(own share, st stage, rate float64) schedule {
	total := int64(math.MaxInt64)
	if rate > 0 {
		total = int64(math.Ceil(float64(st.until-st.from) * rate / float64(time.Second)))
	}
	if st.requests > 0 {
		total = min(total, st.requests)
	}
	s := schedule{share: own, from: st.from, rate: rate, quota: own.of(total)}
	// Each loop takes up the rotation where the one before it will stop, so a count of requests is split evenly.
	for earlier := (share{0, own.loops, own.connections}); earlier.loop < own.loop; earlier.loop++ {
		s.first += earlier.of(st.requests)
	}
	return s
}

// script returns which of so many scripts request i sends.
func (s *schedule) script(i int64, scripts int) uint16 {
	if scripts == 1 {
		return 0
	}
	return uint16((s.first + i) % int64(scripts))
}

// due returns the time of request i at a fixed rate.
func (s *schedule) due(i int64) time.Duration {
	return s.from + time.Duration(min(math.Ceil(float64(s.place(i))*float64(time.Second)/s.rate), float64(forever)))
}

// dueBy returns how many requests are due at or before now, at a fixed rate.
func (s *schedule) dueBy(now time.Duration) int64 {
	return min(s.of(int64(float64(now-s.from)*s.rate/float64(time.Second))+1), s.quota)
}

// waits yields how long every stride-th request from first up to end has been due.
// So that any number is quick, neighbours among very many share a wait.
func (s *schedule) waits(first, end, stride int64, now time.Duration, yield func(wait time.Duration, requests int64)) {
	const mostGroups = 4096
	count := (end - first + stride - 1) / stride
	group := count/mostGroups + 1
	for i := int64(0); i < count; i += group {
		yield(now-s.due(first+i*stride), min(group, count-i))
	}
}
