package bench

import "net/netip"

// openAtOnce keeps a run's first connections from overflowing a short listen queue.
const openAtOnce = 64

// opening is how the connecting before a run went.
type opening struct {
	address netip.AddrPort // the one that answered
	err     error
}

// opener connects clients before the load begins. It stops at the first
// failure: the others then connect during the run, which counts their errors.
type opener struct {
	waiting  []*client
	underWay int
	outcome  opening
	report   chan<- opening // nil unless connections are being opened
}

func (o *opener) open(clients []*client, report chan<- opening) {
	*o = opener{waiting: clients, report: report}
	o.advance()
}

func (o *opener) settled(peer netip.AddrPort, err error) {
	if o.report == nil {
		return
	}
	o.underWay--
	if err != nil {
		o.waiting, o.outcome.err = nil, err
	} else {
		o.outcome.address = peer
	}
	o.advance()
}

func (o *opener) advance() {
	for ; len(o.waiting) > 0 && o.underWay < openAtOnce; o.waiting = o.waiting[1:] {
		if c := o.waiting[0]; c.phase == disconnected {
			o.underWay++
			c.dial()
		}
	}
	if o.underWay == 0 {
		o.report <- o.outcome
		o.report = nil
	}
}
