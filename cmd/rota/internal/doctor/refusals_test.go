package doctor

import (
	"net/http"
	"testing"

	"github.com/rota/rota/internal/metrics"
)

func sheds(name string, reason metrics.ShedReason, n int) behaviour {
	return always(answers(http.StatusServiceUnavailable, name, n, nil), func(s *service) {
		route := s.route(name)
		if route.Shed == nil {
			route.Shed = map[metrics.ShedReason]int64{}
		}
		route.Shed[reason] += int64(n)
		s.worker().Routes[name] = route
	})
}

func rated(allowed, refused int64) behaviour {
	return func(s *service) {
		before := s.process().Rates["api"]
		s.process().Rates = map[string]metrics.Rate{"api": {Limit: 100, Allowed: before.Allowed + allowed, Refused: before.Refused + refused}}
	}
}

func TestRefusalsAreExplained(t *testing.T) {
	expect(t, []Fault{shedding},
		when("two reasons", sheds("GET /user", metrics.ShedDependency, 10), sheds("GET /user", metrics.ShedAbandoned, 1)).
			saying("176 requests got 503", "GET /user: shed 160 as what it awaits fell behind, and 16 as their clients had given up.", "server.Guard"),
		when("a reason of a later release", sheds("GET /user", "gravity", 10)).saying(`160 for "gravity"`),
	)
	expect(t, []Fault{slowDependency, shedding}, when("after its cause", slowQuery, sheds("GET /user", metrics.ShedDependency, 10)))
	expect(t, []Fault{rateLimit}, when("a rate", lightLoad, rated(25, 75)).saying(`"api" refused 75%`, "400 were allowed, and 1200 refused"))
	expect(t, []Fault{semaphoreQueue}, when("waits that were cut short", guards(250*ms, 0, 0), func(s *service) {
		s.process().Semaphores["imports"].Refused["overloaded"] = 10 * int64(s.step)
	}).saying("160 were refused (160 overloaded)"))
	expect(t, nil,
		when("before the watch", lightLoad, during(0, 0, sheds("GET /hello", metrics.ShedLoop, 10), rated(1, 9))),
		when("a rate that refuses next to none", lightLoad, rated(1000, 1)),
	)
}
