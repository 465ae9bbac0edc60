package exchange

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/server/internal/route"
)

// Shedder refuses requests while its loop is overloaded.
type Shedder struct {
	loop     *core.Loop
	maxLag   time.Duration
	exempt   *route.Table[struct{}]
	match    route.Match[struct{}]
	warnings rate.Sometimes
}

// ExemptRoutes returns the table of the routes that are never shed.
func ExemptRoutes(problems *setting.Problems, patterns []string) *route.Table[struct{}] {
	exempt := new(route.Table[struct{}])
	for _, pattern := range patterns {
		if err := exempt.Add(pattern, struct{}{}); err != nil {
			problems.Add(fmt.Errorf("NeverShed: %w", err))
		}
	}
	return exempt
}

// NewShedder has l watch its lag.
func NewShedder(l *core.Loop, maxLag time.Duration, exempt *route.Table[struct{}]) *Shedder {
	l.WatchLag(maxLag)
	return &Shedder{loop: l, maxLag: maxLag, exempt: exempt, warnings: rate.Sometimes{Interval: 10 * time.Second}}
}

func (s *Shedder) sheds(r *Request) bool {
	if !s.loop.Overloaded() || s.exempt.Find(&s.match, r.Method, r.Host, r.Path) == route.Found {
		return false
	}
	s.warnings.Do(func() {
		s.loop.Logger().Warn("a loop is overloaded: shedding requests with 503", "worker", r.Service.Worker.ID(), "max_lag", s.maxLag)
	})
	return true
}
