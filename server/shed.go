package server

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/route"
)

// shedder refuses requests while its loop is overloaded.
type shedder struct {
	loop     *scheduler.Loop
	maxLag   time.Duration
	exempt   *route.Table[struct{}]
	match    route.Match[struct{}]
	warnings rate.Sometimes
}

func exemptRoutes(problems *setting.Problems, patterns []string) *route.Table[struct{}] {
	exempt := new(route.Table[struct{}])
	for _, pattern := range patterns {
		if err := exempt.Add(pattern, struct{}{}); err != nil {
			problems.Add(fmt.Errorf("NeverShed: %w", err))
		}
	}
	return exempt
}

func newShedder(l *scheduler.Loop, maxLag time.Duration, exempt *route.Table[struct{}]) *shedder {
	seam.Open(l).WatchLag(maxLag)
	return &shedder{loop: l, maxLag: maxLag, exempt: exempt, warnings: rate.Sometimes{Interval: 10 * time.Second}}
}

func (s *shedder) sheds(r *request) bool {
	if !seam.Open(s.loop).Overloaded() || s.exempt.Find(&s.match, r.method, r.host, r.path) == route.Found {
		return false
	}
	s.warnings.Do(func() {
		s.loop.Logger().Warn("a loop is overloaded: shedding requests with 503", "worker", r.service.worker.ID(), "max_lag", s.maxLag)
	})
	return true
}
