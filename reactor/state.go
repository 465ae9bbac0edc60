package reactor

import (
	"fmt"
	"slices"
)

// A connection has four states, which change only through [Conn.move], and a few independent flags.
// This file lists the legal moves and the invariants. Under the simulator both are asserted.

type state uint8

const (
	// Conn.in. The driver reads only in inputReading and inputDiscarding.
	inputReading    state = iota // bytes go to the handler
	inputHeld                    // by Pause, or by full output
	inputEnded                   // the peer's FIN arrived
	inputDiscarding              // after Close, until the peer's FIN
	inputDone                    // nothing more is read or reported

	// Conn.out.
	outputOpen      // the only state that accepts writes
	outputFINQueued // a FIN follows the queued bytes
	outputFINSent
	outputDetaching // the socket goes to another loop after the queued bytes, with no FIN
	outputAborted   // the queued bytes were dropped, and the peer gets a reset

	// Conn.level, of the output against the watermarks.
	levelLow
	levelDrainDue // back at the low watermark; OnDrain is queued for the pending phase
	levelFull     // past the high watermark, and not yet back at the low one
	levelRefilled // full again before the queued OnDrain ran

	// Conn.life.
	lifeOpen
	lifeClosed   // the close phase releases the socket and calls OnClose
	lifeRetained // after OnClose, still counted against its listener's limit
	lifeReleased
)

var states = [...]struct {
	name string
	next []state
}{
	inputReading:    {"reading", []state{inputHeld, inputEnded, inputDiscarding, inputDone}},
	inputHeld:       {"held", []state{inputReading, inputEnded, inputDiscarding, inputDone}},
	inputEnded:      {"ended", []state{inputDone}},
	inputDiscarding: {"discarding", []state{inputDone}},
	inputDone:       {"done", nil},

	outputOpen:      {"writable", []state{outputFINQueued, outputDetaching, outputAborted}},
	outputFINQueued: {"FIN queued", []state{outputFINSent, outputAborted}},
	outputFINSent:   {"FIN sent", []state{outputAborted}},
	outputDetaching: {"detaching", []state{outputAborted}},
	outputAborted:   {"aborted", nil},

	levelLow:      {"low", []state{levelFull}},
	levelFull:     {"full", []state{levelDrainDue}},
	levelDrainDue: {"drain due", []state{levelLow, levelRefilled}},
	levelRefilled: {"refilled", []state{levelDrainDue, levelFull}},

	lifeOpen:     {"open", []state{lifeClosed}},
	lifeClosed:   {"closed", []state{lifeRetained, lifeReleased}},
	lifeRetained: {"retained", []state{lifeReleased}},
	lifeReleased: {"released", nil},
}

func (s state) String() string { return states[s].name }

// brokenInvariant describes the first invariant that does not hold, or is empty. All hold between callbacks.
func (c *Conn) brokenInvariant() string {
	queued, public := c.output.Len() > 0, c.public.Load()
	switch {
	case c.closed() && (c.in != inputEnded && c.in != inputDone || c.out == outputOpen || c.out == outputFINQueued):
		return "a closed connection has finished in both directions"
	case !c.closed() && (c.out == outputAborted || c.out == outputFINSent && c.peerFinished()):
		return "a connection closes when it is aborted, or both FINs have passed"
	case c.in >= inputDiscarding && c.writable():
		return "Close ends the output too"
	case c.out == outputDetaching && c.in != inputDone:
		return "a socket that is being detached is not read"
	case c.in <= inputHeld && (c.in == inputHeld) != c.holdsInput():
		return "input is held while there is a reason, and only then"
	case queued && (c.closed() || c.out == outputFINSent):
		return "no output is left after the FIN or the close"
	case queued && !c.is(sending|flushDue):
		return "queued output is being sent, or a flush is due"
	case c.full() != (public&publicFull != 0) || c.writable() != (public&publicShut == 0):
		return "other goroutines see whether the output is full, and whether it is open"
	}
	return ""
}

type flags uint8

const (
	paused      flags = 1 << iota // by the user
	streamed                      // its reader bounds its input, so full output does not
	sending                       // the kernel took only part of the output, and the driver will report Sent
	flushDue                      // a flush will come without being asked for
	batched                       // it is in the loop's batch
	readRetried                   // the read deadline passed, and the read was tried again
	marked                        // free for the loop's owner to use
)

// is reports whether any of f is set.
func (c *Conn) is(f flags) bool { return c.flags&f != 0 }

func (c *Conn) closed() bool   { return c.life != lifeOpen }
func (c *Conn) writable() bool { return c.out == outputOpen }
func (c *Conn) full() bool     { return c.level >= levelFull }

// closing reports whether the handler gets no more input, because c was closed, aborted or detached.
func (c *Conn) closing() bool { return c.in >= inputDiscarding || c.closed() }

// hasRoom reports whether a writer need not wait for drain, and would not fail.
func (c *Conn) hasRoom() bool { return c.level == levelLow && c.writable() }

// peerFinished is for a connection that is neither closed nor being detached.
func (c *Conn) peerFinished() bool { return c.in == inputEnded || c.in == inputDone }

// lingering reports whether all that is left of a Close is to wait for the peer's FIN.
func (c *Conn) lingering() bool { return c.in >= inputDiscarding && c.out == outputFINSent }

// move changes one of c's states.
func (c *Conn) move(field *state, to state) {
	if checker := c.Loop().checker; checker != nil && !slices.Contains(states[*field].next, to) {
		checker.Violated(fmt.Errorf("a connection moved from %q to %q", *field, to))
	}
	*field = to
}

// checkedPhase is the poll phase under the simulator. It checks every connection before each poll.
type checkedPhase struct{ ioPhase }

func (p checkedPhase) Prepare() {
	p.ioPhase.Prepare()
	for _, c := range p.loop.conns.Values() {
		if broken := c.brokenInvariant(); broken != "" {
			p.loop.checker.Violated(fmt.Errorf("a connection that is %v, %v, %v and %v breaks the rule that %s", c.life, c.in, c.out, c.level, broken))
		}
	}
}
