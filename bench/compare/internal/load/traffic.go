//go:build linux

package load

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// failurePause keeps a lane from spinning on a server that is down.
const failurePause = 10 * time.Millisecond

// Traffic is a closed loop that records failures and goes on. It never repeats
// a request: a lane whose connection has ended opens another for its next one.
type Traffic struct {
	port  int
	stop  context.CancelFunc
	lanes sync.WaitGroup

	mu    sync.Mutex
	tally Tally
}

// Tally is what has happened to some [Traffic].
type Tally struct {
	Served    int
	Slowest   time.Duration // Of all requests, with the time to connect where they had to.
	Failures  []Failure
	Closed    int               // Keep-alive connections that were lost or told to close.
	Owners    []int             // For each keep-alive lane, the PID that last answered /whoami.
	FirstSeen map[int]time.Time // When each PID first answered it.
}

// Failure is a request that did not get the right reply.
type Failure struct {
	Err          error
	Owner        int // The PID that had last answered on its connection; 0 for a new connection.
	Began, Ended time.Time
}

// StartTraffic runs keepAlive lanes that keep their connection, and fresh lanes that open one
// for each request, until Stop or the end of ctx. It returns once each has had a first outcome.
func StartTraffic(ctx context.Context, port, keepAlive, fresh int) *Traffic {
	t := &Traffic{port: port, tally: Tally{Owners: make([]int, keepAlive), FirstSeen: make(map[int]time.Time)}}
	ctx, t.stop = context.WithCancel(ctx)
	for i := range keepAlive + fresh {
		l := &lane{traffic: t, index: i, keepAlive: i < keepAlive}
		l.step(ctx)
		t.lanes.Go(func() {
			for ctx.Err() == nil {
				l.step(ctx)
			}
			l.hangUp()
		})
	}
	return t
}

// Tally returns the state so far.
func (t *Traffic) Tally() Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	tally := t.tally
	tally.Failures, tally.Owners, tally.FirstSeen = slices.Clone(tally.Failures), slices.Clone(tally.Owners), maps.Clone(tally.FirstSeen)
	return tally
}

// Stop waits for the outcome of each request in flight, and closes the connections.
func (t *Traffic) Stop() Tally {
	t.stop()
	t.lanes.Wait()
	return t.Tally()
}

// lane has one request in flight at a time.
type lane struct {
	traffic   *Traffic
	index     int
	keepAlive bool
	requests  int
	conn      trafficConn // Zero between connections.
}

func (l *lane) step(ctx context.Context) {
	began := time.Now()
	err := l.ask(context.WithoutCancel(ctx)) // A stop must not look like a failure, nor hide one.
	l.record(began, err)
	if err != nil || l.conn.closing || !l.keepAlive {
		l.hangUp()
	}
	if err != nil {
		time.Sleep(failurePause)
	}
}

func (l *lane) ask(ctx context.Context) error {
	if l.conn.tcp == nil {
		conn, err := dialFrom(ctx, nthSource(l.index), l.traffic.port)
		if err != nil {
			return err
		}
		l.conn = trafficConn{Conn: conn}
		if l.keepAlive {
			l.requests = 0 // So that it first learns whose the connection is.
		}
	}
	l.requests++
	return l.conn.call(l.requests - 1)
}

func (l *lane) record(began time.Time, err error) {
	ended, owner, tally := time.Now(), l.conn.owner, &l.traffic.tally
	l.traffic.mu.Lock()
	defer l.traffic.mu.Unlock()
	tally.Slowest = max(tally.Slowest, ended.Sub(began))
	if err != nil {
		tally.Failures = append(tally.Failures, Failure{Err: err, Owner: owner, Began: began, Ended: ended})
	} else {
		tally.Served++
	}
	if _, seen := tally.FirstSeen[owner]; !seen && owner != 0 {
		tally.FirstSeen[owner] = ended
	}
	if l.keepAlive {
		tally.Owners[l.index] = owner
		if l.conn.closing || errors.Is(err, ErrLost) {
			tally.Closed++
		}
	}
}

func (l *lane) hangUp() {
	if l.conn.tcp != nil {
		l.conn.Close()
	}
	l.conn = trafficConn{}
}
