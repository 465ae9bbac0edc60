package balance

import (
	"cmp"
	"slices"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/hooks"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// leastIdle is how long a connection must have been idle to make way. One that was just
	// answered is likely to be used again at once, and that request would be lost on its way.
	leastIdle = 500 * time.Millisecond
	// listLife bounds how long a list keeps connections that have closed from the collector.
	listLife = 10 * time.Second
	// AnyListener stands for all of a worker's listeners.
	AnyListener = -1
)

type keepAlive = hooks.KeepAlive[*reactor.Conn]

// IdleList finds the longest-idle connection of a loop. It sorts them only when it is asked, so that
// requests pay nothing for it. The order then holds, as whichever falls idle later is younger. It is loop-only.
type IdleList struct {
	loop     *reactor.Loop
	listener int
	conns    []idleConn // the oldest first
	nextScan time.Duration
	expiry   *scheduler.Timer
}

type idleConn struct {
	*reactor.Conn
	since time.Duration
}

// NewIdleList returns the list of one listener's connections, or of [AnyListener]'s.
func NewIdleList(loop *reactor.Loop, listener int) *IdleList {
	return &IdleList{loop: loop, listener: listener}
}

// Longest returns how long each of up to n connections has been idle, which MakeWay would close.
func (l *IdleList) Longest(n int) (ages []time.Duration) {
	ages = l.check(n)
	if len(ages) == len(l.conns) && len(ages) < n && l.scan() {
		ages = l.check(n)
	}
	return ages
}

// check leaves at the front of the list up to n connections that can make way, and returns their ages.
func (l *IdleList) check(n int) (ages []time.Duration) {
	const clockSlack = 10 * time.Millisecond
	var good []idleConn
	next := 0
	for ; next < len(l.conns) && len(good) < n; next++ {
		c := l.conns[next]
		since, idle := l.idleSince(c.Conn)
		if !idle || since-c.since > clockSlack { // it has been used since the scan
			continue
		}
		age := l.clock() - since
		if age < leastIdle {
			break
		}
		if seam.Open(l.loop).Quiet(c.Conn) {
			good, ages = append(good, c), append(ages, age)
		}
	}
	l.conns = l.conns[next-len(good):]
	copy(l.conns, good)
	return ages
}

// MakeWay closes up to n of the longest-idle connections, and returns how many.
func (l *IdleList) MakeWay(n int) (closed int) {
	closed = len(l.Longest(n))
	for _, c := range l.conns[:closed] {
		c.Handler().(keepAlive).OnMakeWay(c.Conn)
		seam.Open(l.loop).CloseQuiet(c.Conn)
	}
	return closed
}

// scan refills the list, unless nothing can have been idle for long enough since the last time.
func (l *IdleList) scan() (found bool) {
	if l.clock() < l.nextScan {
		return false
	}
	l.conns, l.nextScan = nil, l.clock()+leastIdle
	sockets := seam.Open(l.loop)
	for _, c := range sockets.Conns() {
		from := sockets.Listener(c)
		if from < 0 || l.listener != AnyListener && from != l.listener {
			continue
		}
		if since, idle := l.idleSince(c); idle {
			l.conns = append(l.conns, idleConn{c, since})
		}
	}
	slices.SortStableFunc(l.conns, func(a, b idleConn) int { return cmp.Compare(a.since, b.since) })
	if l.expiry == nil {
		l.expiry = l.loop.SetTimeout(listLife, func() { l.conns = nil })
		l.expiry.Unref()
	}
	l.expiry.Reset(listLife)
	return len(l.conns) > 0
}

func (l *IdleList) idleSince(c *reactor.Conn) (since time.Duration, idle bool) {
	h, ok := c.Handler().(keepAlive)
	if !ok || seam.Open(l.loop).Closing(c) {
		return 0, false
	}
	age, idle := h.IdleFor(c)
	return l.clock() - age, idle
}

func (l *IdleList) clock() time.Duration { return tasks.Core(l.loop.Loop).Clock() }
