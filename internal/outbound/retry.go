package outbound

// A request is sent again only if no head has come, its body can be repeated, and either
// the upstream is known not to have acted on it, or acting on it twice does no harm.

import (
	"errors"
	"net/http"
	"time"
)

// mostAttempts bounds those of a call, over all origins.
const mostAttempts = 5

// loss is what is known of a request whose connection failed.
type loss uint8

const (
	unsent     loss = iota // no connection could be made
	refused                // the upstream said that it did not act on it
	turnedOver             // likewise, as it ended a connection that had done its share
	stale                  // its connection had been used before, and may have been closing as it was sent
	unanswered             // the upstream may have acted on it
)

// Failover is the owner of a call that other origins can serve too.
type Failover interface {
	// NextPool is told of a failure, and returns where else to send c, or nil. It may change c's request.
	NextPool(c *Call, cause error) *Pool
}

type attempt struct {
	attempts  int
	startedAt time.Duration
	needsNew  bool // connection
}

// ErrNoReply is matched by the error of a call whose connection ended before the reply's head.
var ErrNoReply = errors.New("the upstream closed the connection without a reply")

func (r *Request) isIdempotent() bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	default:
		return r.Idempotent
	}
}

// survivesStale reports whether c is sure to be sent again if its connection turns out to be closing.
func (c *Call) survivesStale() bool {
	length := c.length()
	return c.Request.isIdempotent() && (!c.Request.Streamed || length >= 0 && length <= mostKept)
}

// lost follows the end of c's connection or stream. The transport has let go of c.
func (c *Call) lost(how loss, cause error) {
	from := c.pool
	c.via = nil
	if how == turnedOver { // some other call got through, so this cannot go on for ever
		c.attempts--
	}
	if c.forgot || c.attempts >= mostAttempts || how >= stale && !c.Request.isIdempotent() || c.core.Stopped() != nil {
		c.Fail(cause)
		return
	}
	next := from
	switch {
	case how == turnedOver:
	case how == stale && !c.needsNew: // outside the budget, as it is no sign of trouble and happens once
		c.needsNew = true
	case how != unsent && !from.group.retries.withdraw():
		next = nil
	case c.Failover != nil && (how != refused || c.attempts > 1):
		next = c.Failover.NextPool(c, cause)
		if next == nil && how == refused {
			next = from
		}
	case how != refused:
		next = nil
	}
	if next == nil {
		c.Fail(cause)
		return
	}
	from.meter.Retry()
	if next != from {
		c.needsNew = false
		from.countFailure(cause)
		from.endWait(c)
		next.add(c)
		from.remove(c)
	}
	next.dispatch(c)
}

// retryBudget keeps retries to a fifth of the requests, so that they cannot bury an upstream that is failing.
// It can save up enough to repeat every call that is under way, as when an upstream dies.
type retryBudget struct {
	spent  float64
	active int
}

const retriesPerCall, leastRetries = 0.2, 100

func (b *retryBudget) deposit() { b.spent = max(b.spent-retriesPerCall, 0) }

func (b *retryBudget) withdraw() bool {
	if b.spent+1 > float64(max(b.active, leastRetries)) {
		return false
	}
	b.spent++
	return true
}
