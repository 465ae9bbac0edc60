package outbound

import (
	"errors"

	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http1"
)

// endWait stops counting c among those that wait for p's origin.
func (p *Pool) endWait(c *Call) {
	if c.metered {
		c.metered = false
		p.meter.EndWait(p.core.Now())
	}
}

// countFailure leaves out what is this side's doing, such as a cancellation.
func (p *Pool) countFailure(cause error) {
	switch _, timedOut := errors.AsType[*timeoutError](cause); {
	case errors.Is(cause, ErrConnect):
		p.meter.Fail(metrics.NotConnected)
	case timedOut:
		p.meter.Fail(metrics.TimedOut)
	case errors.Is(cause, ErrNoReply), errors.Is(cause, errCut), errors.Is(cause, errReset):
		p.meter.Fail(metrics.CutOff)
	case errors.Is(cause, http1.ErrResponse), errors.Is(cause, ErrTooLarge):
		p.meter.Fail(metrics.BadReply)
	case errors.Is(cause, errTooManyWaiting):
		p.meter.Fail(metrics.TooManyWaiting)
	}
}
