// Package bus is what carries messages between the workers and the primary, in either mode.
//
// Every letter gets exactly one answer, when it has been handled or cannot be. A sender
// bounds what it has unanswered, and that bounds every queue on the way.
package bus

import (
	"sync"
	"sync/atomic"
)

// MaxBody bounds the body of a letter or an answer.
const MaxBody = 16 << 20

// The recipients that are not one worker.
const (
	Primary  = -1
	Everyone = -2 // each worker, draining ones too, and a resident in the primary
)

// Letter is a message on its way.
type Letter struct {
	Channel string `json:"channel"`
	To      int    `json:"to"`
	Quiet   bool   `json:"quiet,omitempty"` // the sender does not want the handler's result
	Body    []byte `json:"-"`
}

// Answer is what became of a letter.
type Answer struct {
	Problem string `json:"problem,omitempty"`
	Absent  bool   `json:"absent,omitempty"` // the problem is that the recipient is not there
	Body    []byte `json:"-"`
}

// Nobody is the answer for a recipient that is not there.
func Nobody(why string) Answer { return Answer{Problem: why, Absent: true} }

// Carrier takes a letter without blocking. It calls done once, on any goroutine and perhaps at once.
type Carrier func(l Letter, done func(Answer))

// Spread gives l to all, and answers with their answers' bodies joined. One that is not there is no problem.
func Spread(all []Carrier, l Letter, done func(Answer)) {
	var mu sync.Mutex
	var joined Answer
	left := len(all) + 1
	collect := func(a Answer) {
		mu.Lock()
		joined.Body = append(joined.Body, a.Body...)
		left--
		last := left == 0
		if mu.Unlock(); last {
			done(joined)
		}
	}
	for _, carry := range all {
		carry(l, collect)
	}
	collect(Answer{})
}

// A process has at most one cluster in process mode, so what is made apart from any cluster can find it here.
var (
	uplink    atomic.Pointer[Carrier]
	residents sync.Map // of Carriers, by channel
)

// SetUplink names the way to the other processes, or nil.
func SetUplink(c *Carrier) { uplink.Store(c) }

// Uplink returns the way to the other processes, or nil if there are none.
func Uplink() Carrier {
	if c := uplink.Load(); c != nil {
		return *c
	}
	return nil
}

// Reside has a channel's letters from other processes given to c, until Evict.
// It reports false if the name is taken.
func Reside(channel string, c Carrier) bool {
	_, taken := residents.LoadOrStore(channel, c)
	return !taken
}

// Evict undoes a Reside that succeeded.
func Evict(channel string) { residents.Delete(channel) }

// Resident returns what Reside was given, or nil.
func Resident(channel string) Carrier {
	found, _ := residents.Load(channel)
	c, _ := found.(Carrier)
	return c
}
