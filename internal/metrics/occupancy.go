package metrics

import "time"

// Occupancy is a state that many can be in at once, such as waiting in a queue. Its owner locks it.
type Occupancy struct {
	// Now is a gauge of those who are in it, and Entered counts all who ever were.
	Now     int64 `json:"now"`
	Entered int64 `json:"entered"`
	// Seconds is their time in it together. It grows while they wait, so a wait that never ends shows too.
	Seconds float64 `json:"seconds"`

	countedTo time.Duration
}

var processStart = time.Now()

// Uptime is the clock of what all loops share.
func Uptime() time.Duration { return time.Since(processStart) }

// Plus returns the sum of two readings.
func (o Occupancy) Plus(other Occupancy) Occupancy {
	return Occupancy{Now: o.Now + other.Now, Entered: o.Entered + other.Entered, Seconds: o.Seconds + other.Seconds}
}

func (o *Occupancy) enter(now time.Duration) {
	o.advance(now)
	o.Now++
	o.Entered++
}

func (o *Occupancy) leave(now time.Duration) {
	o.advance(now)
	o.Now--
}

func (o *Occupancy) read(now time.Duration) Occupancy {
	o.advance(now)
	return *o
}

func (o *Occupancy) advance(now time.Duration) {
	o.Seconds += float64(o.Now) * max(now-o.countedTo, 0).Seconds()
	o.countedTo = now
}
