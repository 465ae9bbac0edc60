package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/metrics"
)

// supervised gives the service a primary, and totals. After the step replacedAt, its worker has another process.
func supervised(replacedAt int, work behaviour) behaviour {
	var past metrics.Totals
	addRoutes := func(to *metrics.Totals, s *service) {
		for name, r := range s.worker().Routes {
			to.AddRoute(name, r)
		}
	}
	return func(s *service) {
		primary := metrics.Process{Name: "main", PID: 1, Uptime: time.Hour + time.Duration(s.step)*step}
		s.Processes = []metrics.Process{last(s.Processes)}
		work(s)
		if s.step == replacedAt {
			addRoutes(&past, s)
			past.KeepStalls(*s.process())
			s.Processes[0] = newProcess(200, 0)
			s.process().Uptime = step / 2
			work(s)
		}
		s.Totals = new(past.Clone())
		addRoutes(s.Totals, s)
		s.Processes = slices.Insert(s.Processes, 0, primary)
	}
}

func TestReplacedWorkersStayInTheFigures(t *testing.T) {
	expect(t, nil,
		when("requests around the change", supervised(8, lightLoad)).saying("It answered 1700 requests", "Since the service started: 1800 requests"),
		when("a hang before the watch", supervised(0, during(0, 0, func(s *service) {
			if s.process().PID == 100 {
				hangs(hashing)(s)
			}
		}))).saying("Worker 0 (PID 100) ended in a stall", "GET /hash had held it for at least 1m0s"),
	)
	expect(t, []Fault{blockedLoop},
		when("a stall just before its end, or just after its start", supervised(8, during(8, 8, stalls(hashing)))).saying("GET /hash: 2 stalls", "hash.go:12"),
	)
	expect(t, []Fault{slowDependency},
		when("slower since a reload", supervised(0, func(s *service) {
			if s.process().PID == 100 {
				serves("GET /user", 200, spent{metrics.Dependency: 5 * ms})(s)
			} else if s.step > 0 {
				serves("GET /user", 20, spent{metrics.Dependency: 50 * ms})(s)
			}
		})).saying("before the watch that was 5ms"),
	)
}

func TestAStartOrAStopIsNoFault(t *testing.T) {
	for want, change := range map[string]behaviour{
		"The service is stopping.": func(s *service) { s.Stopping, s.process().Draining = true, true },
		"The service is starting.": func(s *service) { s.Starting = true },
	} {
		report := diagnose(watchOf(change, func(s *service) { s.Slots = make([]metrics.Slot, 2) }))
		if text := report.String(); report.Verdict != noFault || report.Summary != want || strings.Contains(text, "not serving") || strings.Contains(text, "reload") {
			t.Errorf("want %q, got:\n%s", want, text)
		}
	}
}

func TestFiguresAreOfTheWatchAndNeverAboveTheLongest(t *testing.T) {
	before := during(0, 0, serves("GET /a", 500, spent{metrics.Running: time.Minute}), turns(1, 200*ms))
	quick := always(serves("GET /a", 50, spent{metrics.Running: 101 * time.Microsecond}), turns(1, 11*ms))
	expect(t, nil,
		when("this release", before, quick).saying("(p99 100µs)", "at most 10.7ms"),
		when("an older release", quick, func(s *service) {
			r := s.route("GET /a")
			r.Distribution, s.worker().Loop.Holds = metrics.Distribution{}, metrics.Distribution{}
			s.worker().Routes["GET /a"] = r
		}).saying("(p99 within 250µs)", "at most 11ms"),
	)
}
