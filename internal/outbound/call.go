// Package outbound makes HTTP requests from a loop, for packages client and server/proxy. A [Pool] has one loop's
// connections to one origin, and gives each [Call] to one of them. Everything is loop-only, but for [Pools].
package outbound

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// readAhead is how much of a streamed reply is buffered, before its connection is no longer read.
const readAhead = 64 << 10

// mostInterim bounds the 1xx replies to one request.
const mostInterim = 16

var (
	// ErrTooLarge means that a reply which is read whole is past its limit.
	ErrTooLarge = errors.New("the reply's body is too large")
	// ErrClosed is the result of using a call after its Close.
	ErrClosed = errors.New("the call was closed")

	errInterimFlood  = malformed("too many interim replies precede it")
	errUnaskedSwitch = malformed("it switches protocols unasked")
)

// Field is a field of a head or a trailer, in any letter case.
type Field = http2.Field

// Reply is the head of one.
type Reply struct {
	Status int
	Proto  string
	Fields []Field
	Length int64 // what Content-Length says, or -1
}

// Call is one request and its reply. Set the first group of fields, and give it to [Pool.Start]. Close must follow.
type Call struct {
	Request Request
	// Whole, if positive, has the reply read to its end without a reader, up to that size.
	Whole int
	// Timeout, if positive, replaces that of the pool.
	Timeout time.Duration
	// Failover may be nil.
	Failover Failover
	// Changed wakes whoever waits for the call. It may be shared, and by default is the call's own.
	Changed *cond.Signal

	// Reply has a status once the final head has come. Interim has the earlier ones, but 100, until the owner takes them.
	Reply   Reply
	Interim []Reply
	Trailer []Field

	core    *core.Loop
	pool    *Pool     // nil unless the call is under way
	via     transport // nil unless it has a connection
	node    list.Node[*Call]
	line    *list.List[*Call] // where it waits for a connection, or nil
	signal  cond.Signal
	timer   timerwheel.Timer
	account budget.Account
	input   buffer.Input
	callState
}

// callState is the part that starts at zero for each request.
type callState struct {
	ended    bool  // the whole reply has come
	err      error // why it never will
	interims int
	reading  bool // a task waits for more of the body
	switched *reactor.Conn

	upload
	attempt
	wait
	stream h2Stream // while via is an h2Conn
}

// transport is a connection as its calls see it.
type transport interface {
	// sendBody takes what it can of c's body.
	sendBody(c *Call)
	// noteRead follows the reading of some of c's reply.
	noteRead(c *Call)
	// cancel follows c's detaching, before both directions have ended.
	cancel(c *Call)
	// held returns the memory that the connection holds for c's reply, or has promised to it.
	held(c *Call) int
}

// Done reports whether the whole reply has come, or the call has failed.
func (c *Call) Done() bool { return c.ended || c.err != nil }

// Err returns why the call has failed, or nil.
func (c *Call) Err() error { return c.err }

// HasNews reports whether a head has come that the owner has not taken, or the call has failed.
func (c *Call) HasNews() bool { return c.Reply.Status != 0 || len(c.Interim) > 0 || c.err != nil }

// Await awaits HasNews. It fails if t is cancelled, or if the call failed before its final head.
func (c *Call) Await(t *scheduler.Task) error {
	if err := c.Changed.Until(t, c.HasNews); err != nil || c.Reply.Status != 0 {
		return err
	}
	return c.err
}

// Field returns the first value in the reply's head of the field with this name, or "".
func (c *Call) Field(lower string) string {
	for _, f := range c.Reply.Fields {
		if Is(f.Name, lower) {
			return f.Value
		}
	}
	return ""
}

// Arrived lends all of the reply's body that has not been read, until the next read or Close.
func (c *Call) Arrived() []byte { return c.input.Bytes() }

// Next awaits more of the body, which it lends until the next call, and then returns [io.EOF] or why the call failed.
func (c *Call) Next(t *scheduler.Task) ([]byte, error) {
	c.input.Recycle()
	c.noteRead()
	if c.input.Len() == 0 && !c.Done() {
		c.reading, c.progressAt = true, c.core.Now()
	}
	err := c.Changed.Until(t, func() bool { return c.input.Len() > 0 || c.Done() })
	c.reading = false
	if err != nil {
		return nil, err
	}
	data := c.input.Bytes()
	if len(data) == 0 {
		return nil, cmp.Or(c.err, io.EOF)
	}
	data = data[:min(len(data), readAhead)]
	c.input.Skip(len(data))
	return data[:len(data):len(data)], nil
}

func (c *Call) noteRead() {
	if c.via != nil {
		c.via.noteRead(c)
	}
	c.count()
}

// TakeConn returns the connection after a reply of 101, paused. Arrived has the bytes that followed the head.
func (c *Call) TakeConn() (conn *reactor.Conn) {
	conn, c.switched = c.switched, nil
	return conn
}

// Close ends the call. An upstream that has not finished sees it cancelled.
func (c *Call) Close() {
	c.Fail(ErrClosed)
	if c.switched != nil {
		c.TakeConn().Abort(ErrClosed)
	}
	c.input.Skip(c.input.Len())
	c.body, c.ended, c.err = nil, false, cmp.Or(c.err, ErrClosed)
	c.account.Release()
}

// Reset prepares a call that was closed, and that no task still uses, for another request. It ends every loan.
func (c *Call) Reset() {
	c.input.Recycle()
	clear(c.Request.Fields)
	clear(c.Reply.Fields)
	c.Request, c.Reply = Request{Fields: c.Request.Fields[:0]}, Reply{Fields: c.Reply.Fields[:0]}
	c.Interim, c.Trailer, c.callState = nil, nil, callState{}
}

// Fail ends the call with cause, unless it is done. What has arrived of the body can still be read.
func (c *Call) Fail(cause error) {
	if c.Done() {
		return
	}
	c.err = cause
	if c.pool != nil { // a redirect may fail before it has one
		c.pool.countFailure(cause)
	}
	via := c.via
	c.finish()
	if via != nil {
		via.cancel(c)
	}
}

// finish follows the call's success or failure.
func (c *Call) finish() {
	c.via = nil
	c.core.Disarm(&c.timer)
	if pool := c.pool; pool != nil {
		c.pool = nil
		pool.endWait(c)
		pool.remove(c)
	}
	c.Changed.Wake()
}

// The transport calls the next methods. After each, it looks at whether the call is still its own.

// gotInterim is given fields that the call may keep.
func (c *Call) gotInterim(reply Reply) {
	c.interims++
	switch {
	case c.interims > mostInterim:
		c.Fail(errInterimFlood)
	case reply.Status == http.StatusContinue:
		c.releaseBody()
	default:
		c.Interim = append(c.Interim, reply)
		c.Changed.Wake()
	}
}

// gotHead follows the filling in of Reply.
func (c *Call) gotHead() {
	if c.Whole == 0 {
		c.progressAt = c.core.Now()
		c.pool.endWait(c)
	}
	c.forgetSent()
	if c.Whole > 0 && c.Reply.Length > int64(c.Whole) && c.hasReplyBody() {
		c.Fail(ErrTooLarge)
		return
	}
	if c.Reply.Status < http.StatusMultipleChoices {
		c.releaseBody()
	}
	if c.Whole == 0 {
		c.Changed.Wake()
	}
}

func (c *Call) hasReplyBody() bool {
	status := c.Reply.Status
	return c.Request.Method != http.MethodHead && status != http.StatusNoContent && status != http.StatusNotModified
}

func (c *Call) gotBody(p []byte) {
	switch size := c.input.Len() + len(p); {
	case c.Whole == 0:
		c.progressAt = c.core.Now()
		c.Changed.Wake()
	case size > c.Whole:
		c.Fail(ErrTooLarge)
		return
	case size > readAhead && !budget.Fits(0):
		c.Fail(budget.ErrExhausted)
		return
	}
	c.input.Add(p)
	c.account.Moved(len(p))
	c.count()
}

func (c *Call) gotEnd() {
	c.ended = true
	c.finish()
}

// unread returns how much of the reply waits for its reader.
func (c *Call) unread() int {
	if c.Whole > 0 {
		return 0
	}
	return c.input.Len()
}

// count brings the call's part of the memory budget up to date. That may fail it.
func (c *Call) count() {
	held := c.input.Cap()
	if c.Request.Streamed {
		held += cap(c.body)
	}
	if c.via != nil {
		held += c.via.held(c)
	}
	if (held > budget.Allowance || c.account.Bytes() > 0) && c.err == nil {
		c.account.Set(c.core.Ledger(), (*callMemory)(c), held)
	}
}

type callMemory Call

func (m *callMemory) Evict() { (*Call)(m).Fail(budget.ErrExhausted) }

func (m *callMemory) AwaitsPeer() bool {
	return m.via != nil && m.awaitsInput()
}

// awaitsInput is false while the upstream is at work on its answer, as that is no stall.
func (m *callMemory) awaitsInput() bool {
	if m.Reply.Status == 0 {
		return m.via.held((*Call)(m)) > 0
	}
	return m.Whole > 0 || m.reading && !(*Call)(m).MayBeQuiet()
}

// wait is the state of a call's timeout.
type wait struct {
	timeout    time.Duration
	progressAt time.Duration
	hadGrace   bool
	metered    bool // its pool counts it as waiting
}
