package bench

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/rota/rota/bench/internal/reply"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// maxDatagram is the most that UDP carries over IPv4.
	maxDatagram = 65507
	// numberSize is the length of the number that ends each datagram, by which its echo is known.
	numberSize = 8
	// timeoutChecks bounds how often in one Timeout a socket's datagrams are searched for lost ones.
	timeoutChecks = 32
)

// udpSocket is a client's UDP socket, which lasts for the whole run.
type udpSocket struct {
	client   *client
	conn     *reactor.UDPConn
	inFlight map[uint64]pendingRequest // by number
	// Numbers start at random, so that an echo meant for an earlier user of the port matches none.
	first, next, highestAnswered uint64

	timer      *scheduler.Timer
	timeoutSet bool
}

func (c *client) dialUDP() {
	scheduler.Go(c.ctx, c.loop.Loop, func(t *scheduler.Task) (*reactor.UDPConn, error) {
		return c.loop.DialUDP(t, c.remoteAddress())
	}).OnSettled(c.dialledUDP)
}

func (c *client) dialledUDP(conn *reactor.UDPConn, err error) {
	now, running := c.clock()
	if !running {
		return
	}
	defer c.proceed(now)
	if err != nil {
		c.fail(err)
		return
	}
	first := rand.Uint64() >> 1
	u := &udpSocket{client: c, conn: conn, inFlight: map[uint64]pendingRequest{}, first: first, next: first}
	u.timer = c.loop.SetTimeout(c.plan.Timeout, u.onTimeout)
	conn.OnDatagram(u.onDatagram)
	c.udp = u
	c.becomeReady(now)
}

// send writes the client's pending requests.
func (u *udpSocket) send() {
	c := u.client
	for c.pending.Len() > 0 {
		request := c.pending.Pop()
		c.scratch = binary.BigEndian.AppendUint64(append(c.scratch[:0], c.plan.scripts[0].request...), u.next)
		if err := u.conn.Write(c.scratch); err != nil {
			u.noteError(err)
			c.countFailure(request, err, false)
			continue
		}
		c.counters.bytesSent += int64(len(c.scratch))
		u.inFlight[u.next] = request
		u.next++
		c.datagramsInFlight++
		if !u.timeoutSet {
			u.setTimeout(c.plan.Timeout)
		}
	}
}

func (u *udpSocket) setTimeout(d time.Duration) {
	u.timeoutSet = true
	u.timer.Reset(d)
}

func (u *udpSocket) onDatagram(data []byte, _ netip.AddrPort, err error) {
	now, running := u.client.clock()
	if err != nil {
		// The network does not say which datagram it means.
		u.noteError(err)
		for number := range u.inFlight {
			u.fail(number, err)
		}
	} else {
		u.receive(data, now, running)
	}
	u.proceed(now, running)
}

func (u *udpSocket) receive(data []byte, now time.Duration, running bool) {
	c := u.client
	if !c.heard {
		c.heard = true
		c.contact.heard.Store(true)
	}
	if running {
		c.counters.bytesReceived += int64(len(data))
	}
	message, number := splitNumber(data)
	request, awaited := u.inFlight[number]
	switch {
	case number < u.first || number >= u.next:
		c.counters.datagrams.Unrecognized++
	case !awaited:
		c.counters.datagrams.LateOrRepeated++
	case now-request.sent >= c.plan.Timeout:
		c.counters.datagrams.LateOrRepeated++
		u.fail(number, errTimeout)
	case !bytes.Equal(message, c.plan.scripts[0].request):
		u.fail(number, reply.ErrBad)
	case !running:
		c.pending.Push(u.remove(number)) // it was not lost, and stays unfinished
	default:
		if number < u.highestAnswered {
			c.counters.datagrams.Reordered++
		}
		u.highestAnswered = max(u.highestAnswered, number)
		c.countReply(u.remove(number), 0, now)
	}
}

// splitNumber returns 0 for a datagram that is too short to have one.
func splitNumber(data []byte) (message []byte, number uint64) {
	end := len(data) - numberSize
	if end < 0 {
		return data, 0
	}
	return data[:end], binary.BigEndian.Uint64(data[end:])
}

func (u *udpSocket) remove(number uint64) pendingRequest {
	request := u.inFlight[number]
	delete(u.inFlight, number)
	u.client.datagramsInFlight--
	return request
}

func (u *udpSocket) fail(number uint64, err error) {
	u.client.countFailure(u.remove(number), err, false)
}

// noteError ends the run if the server has never answered, as a failed first connection does. Otherwise a closed loop backs off.
func (u *udpSocket) noteError(err error) {
	c := u.client
	if !errors.Is(err, scheduler.ErrQueueFull) && !c.contact.heard.Load() {
		c.contact.abort(unreachableError{c.plan.target, err})
	}
	if c.phase == ready {
		c.backOff()
	}
}

func (u *udpSocket) onTimeout() {
	c := u.client
	now, running := c.clock()
	oldest := forever
	for number, request := range u.inFlight {
		if now-request.sent >= c.plan.Timeout {
			u.fail(number, errTimeout)
		} else {
			oldest = min(oldest, request.sent)
		}
	}
	u.timeoutSet = false
	if oldest != forever {
		u.setTimeout(max(oldest+c.plan.Timeout-now, c.plan.Timeout/timeoutChecks))
	}
	u.proceed(now, running)
}

// proceed runs after each event.
func (u *udpSocket) proceed(now time.Duration, running bool) {
	if running {
		u.client.proceed(now)
	} else {
		u.client.reportIfSettled()
	}
}

// reportIfSettled tells [workerGroup.awaitDatagrams] once the loop has none in flight.
func (w *worker) reportIfSettled() {
	if w.settled != nil && w.datagramsInFlight == 0 {
		w.settled <- struct{}{}
		w.settled = nil
	}
}

// unreachableError is why a run over UDP could not begin.
type unreachableError struct {
	target target
	cause  error
}

func (e unreachableError) Error() string {
	if causeOf(e.cause, false) == CauseRefused || causeOf(e.cause, false) == CauseReset { // Windows reports a reset
		return fmt.Sprintf("cannot reach %s: nothing listens on that port (%v)", e.target, e.cause)
	}
	return fmt.Sprintf("cannot reach %s: %v", e.target, e.cause)
}

func (e unreachableError) Unwrap() error { return e.cause }
