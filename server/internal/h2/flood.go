package h2

// Some frames cost the client nothing, and bring no request any further. A connection has an
// allowance of those, which time and useful work top up. Past it, the connection is closed.

import (
	"time"

	"github.com/rota/rota/internal/wire/http2"
)

const (
	// refillTime is how long an empty allowance takes to fill.
	refillTime = 30 * time.Second
	// rapidReset is the age before which a stream's reset counts, if its reply has not begun.
	rapidReset = 10 * time.Millisecond
	// tinyIncrement is the size below which a WINDOW_UPDATE counts as a control frame.
	tinyIncrement = 128
	// framesEarned is the control frames that a request or a DATA frame pays for. gRPC sends a PING for each message.
	framesEarned = 4
	// mostEarned bounds what a busy connection can save up.
	mostEarned = 1 << 13
)

var (
	errResetFlood   = &http2.Error{Code: http2.EnhanceYourCalm, Reason: "too many streams were reset"}
	errControlFlood = &http2.Error{Code: http2.EnhanceYourCalm, Reason: "too many control frames or empty frames"}
)

// allowance is a token bucket.
type allowance struct {
	left     float64
	filledAt time.Duration
}

func (a *allowance) fill(size int) { a.left = float64(size) }

func (a *allowance) earn(n float64) {
	if a.left < mostEarned {
		a.left += n
	}
}

func (a *allowance) spend(size int, now time.Duration) (allowed bool) {
	if full := float64(size); a.left < full {
		a.left = min(a.left+full*float64(now-a.filledAt)/float64(refillTime), full)
	}
	a.filledAt = now
	a.left--
	return a.left >= 0
}

func (c *conn) spendReset() *http2.Error {
	if !c.resets.spend(c.service.cfg.MaxResets, c.service.Core.Now()) {
		return errResetFlood
	}
	return nil
}

func (c *conn) spendControlFrame() *http2.Error {
	if !c.controlFrames.spend(c.service.cfg.MaxControlFrames, c.service.Core.Now()) {
		return errControlFlood
	}
	return nil
}

// noteServed lets a client cancel a third of its requests at once, as one that hedges may.
func (c *conn) noteServed() { c.resets.earn(0.5) }
