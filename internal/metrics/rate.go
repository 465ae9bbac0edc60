package metrics

import (
	"math"
	"sync/atomic"
)

// RateMeter is shared by the rate limiters of one name. It is safe from any goroutine.
type RateMeter struct {
	Allowed, Refused, Evicted, Fallbacks atomic.Int64
	Shared                               atomic.Bool

	perSecond atomic.Uint64
}

var rates sharedMeters[RateMeter]

// RateNamed returns the meter for name.
func RateNamed(name string) *RateMeter { return rates.get(name) }

// SetLimit notes the rate that is allowed.
func (m *RateMeter) SetLimit(perSecond float64) { m.perSecond.Store(math.Float64bits(perSecond)) }

// Rates returns the process's, by name.
func Rates() map[string]Rate {
	return readAll(&rates, func(m *RateMeter) Rate {
		return Rate{
			Limit: math.Float64frombits(m.perSecond.Load()), Shared: m.Shared.Load(),
			Allowed: m.Allowed.Load(), Refused: m.Refused.Load(), Evicted: m.Evicted.Load(), Fallbacks: m.Fallbacks.Load(),
		}
	})
}
