package doctor

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	ms      = time.Millisecond
	mib     = 1 << 20
	step    = 250 * ms
	steps   = 16
	watched = steps * step
)

// service is a made-up one, whose meters a test moves a step at a time.
type service struct {
	metrics.Snapshot
	step int // 0 is what came before the watch
}

// behaviour is what a service does in each step.
type behaviour func(*service)

// spent is one request's time.
type spent map[metrics.Activity]time.Duration

func newProcess(pid, worker int) metrics.Process {
	return metrics.Process{
		Name: "main", PID: pid, Uptime: time.Hour, Budget: 256 * mib,
		Runtime:    metrics.Runtime{Cores: 2, LiveHeap: 4 * mib, GoMemory: 16 * mib, Resident: 20 * mib},
		Semaphores: map[string]metrics.Semaphore{}, Pools: map[string]metrics.Pool{},
		Workers: []metrics.Worker{{ID: worker, Routes: map[string]metrics.Route{}}},
	}
}

func newService() *service {
	return &service{Snapshot: metrics.Snapshot{
		Version: metrics.Version, Mode: "worker", Bounds: metrics.Bounds[:],
		Processes: []metrics.Process{newProcess(100, 0)}, Slots: []metrics.Slot{{Up: true}},
	}}
}

func watchOf(behaviours ...behaviour) watch {
	s, w := newService(), watch{elapsed: watched}
	for ; s.step <= steps; s.step++ {
		for i := range s.Processes {
			s.Processes[i].Uptime += step
		}
		for _, behave := range behaviours {
			behave(s)
		}
		var copied metrics.Snapshot
		data, _ := json.Marshal(s.Snapshot)
		_ = json.Unmarshal(data, &copied) // a failure leaves it empty, which no test expects
		w.record(copied, nil)
	}
	return w
}

func (s *service) process() *metrics.Process { return &s.Processes[0] }
func (s *service) worker() *metrics.Worker   { return &s.process().Workers[0] }

func (s *service) route(name string) metrics.Route {
	routes := s.worker().Routes
	if _, ok := routes[name]; !ok {
		routes[name] = metrics.Route{Latency: map[int]metrics.Histogram{}, Spent: map[string]float64{}, Waiting: map[string]metrics.Waiting{}}
	}
	return routes[name]
}

func during(from, to int, behaviours ...behaviour) behaviour {
	return func(s *service) {
		for _, behave := range behaviours {
			if s.step >= from && s.step <= to {
				behave(s)
			}
		}
	}
}

func always(behaviours ...behaviour) behaviour { return during(0, steps, behaviours...) }

func serves(name string, n int, each spent) behaviour { return answers(http.StatusOK, name, n, each) }

func answers(status int, name string, n int, each spent) behaviour {
	return func(s *service) {
		route, total := s.route(name), time.Duration(0)
		for kind, d := range each {
			route.Spent[kind.String()] += float64(n) * d.Seconds()
			total += d
		}
		var one metrics.Histogram
		one.Record(total)
		latency := route.Latency[status]
		latency.Add(one, int64(n))
		route.Latency[status] = latency
		for range n {
			route.Distribution.Record(total)
		}
		s.worker().Routes[name] = route
	}
}

func awaits(name string, kind metrics.Activity, n int64, longest time.Duration) behaviour {
	return func(s *service) { s.route(name).Waiting[kind.String()] = metrics.Waiting{Count: n, Longest: longest} }
}

// lags makes input wait up to d, and the loop sleep through the rest of the step.
func lags(n int, d time.Duration) behaviour {
	return func(s *service) {
		l := &s.worker().Loop
		for range n {
			l.Holds.Record(d)
			for left := d; left > 0; left -= ms {
				l.Lag.Record(left)
			}
		}
		l.Lag.Counts[0] += int64(max(step-time.Duration(n)*d, 0) / ms)
		l.MinuteMax = max(l.MinuteMax, d)
	}
}

func turns(n int, d time.Duration) behaviour {
	busy := time.Duration(n) * d
	return always(lags(n, d), uses(busy, 0), func(s *service) { s.worker().Loop.Busy += busy })
}

func oversleeps(d time.Duration) behaviour {
	return always(lags(1, d), func(s *service) { s.worker().Loop.Starved += d })
}

func uses(cpu, runDelay time.Duration) behaviour {
	return gauges(func(r *metrics.Runtime) { r.CPU, r.RunDelay = r.CPU+cpu, r.RunDelay+runDelay })
}

func collects(d time.Duration) behaviour {
	return always(uses(d, 0), gauges(func(r *metrics.Runtime) {
		r.GCCPU, r.GCCycles, r.Allocated = r.GCCPU+d, r.GCCycles+50, r.Allocated+100*mib
	}))
}

func gauges(set func(*metrics.Runtime)) behaviour {
	return func(s *service) { set(&s.process().Runtime) }
}

func stalls(stall metrics.Stall) behaviour {
	return always(turns(1, stall.Duration), func(s *service) {
		stall.Number++
		recent := append(s.worker().RecentStalls, stall)
		s.worker().RecentStalls = recent[max(len(recent)-4, 0):]
	})
}

// hangs holds the loop from a minute before the watch.
func hangs(stall ...metrics.Stall) behaviour {
	return func(s *service) {
		w, held := s.worker(), time.Minute+time.Duration(s.step)*step
		w.Loop.Held, w.Loop.Busy, w.Loop.MinuteMax, w.RecentStalls = held, held, held, stall
		for i := range stall {
			stall[i].Number, stall[i].Duration, stall[i].Ongoing = 1, held, true
		}
	}
}

// occupy has n in a state, each for stay.
func occupy(o *metrics.Occupancy, n int64, stay time.Duration) {
	o.Now, o.Entered, o.Seconds = n, o.Entered+n*int64(step)/int64(stay), o.Seconds+float64(n)*step.Seconds()
}

// guards has all of a semaphore's five permits held.
func guards(hold time.Duration, waiters, refused int64) behaviour {
	return func(s *service) {
		sem := s.process().Semaphores["imports"]
		sem.Limit, sem.InUse, sem.Granted = 5, 5, sem.Granted+5*int64(step)/int64(hold)
		sem.Refused = map[string]int64{"queue_full": sem.Refused["queue_full"] + refused}
		occupy(&sem.Waiting, waiters, max(hold*time.Duration(waiters)/5, 1))
		s.process().Semaphores["imports"] = sem
	}
}

// offloads has all of a pool's two places taken.
func offloads(pool string, each time.Duration, waiters int64) behaviour {
	return func(s *service) {
		call := s.process().Pools[pool].Calls["main.load"]
		occupy(&call.Running, 2, each)
		occupy(&call.Queued, waiters, max(each*time.Duration(waiters)/2, 1))
		s.process().Pools[pool] = metrics.Pool{Size: 2, CPU: pool == "cpu", Calls: map[string]metrics.Call{"main.load": call}}
	}
}

// callsUpstream has four calls waiting, one of them for a connection.
func callsUpstream(name string, each time.Duration, timeouts int64) behaviour {
	return func(s *service) {
		u := s.process().Upstreams[name]
		occupy(&u.Waiting, 4, each)
		occupy(&u.Connecting, 1, each)
		u.Failures = map[string]int64{"timeout": u.Failures["timeout"] + timeouts, "connect": 0}
		if s.process().Upstreams == nil {
			s.process().Upstreams = map[string]metrics.Upstream{}
		}
		s.process().Upstreams[name] = u
	}
}

func backlogs(n ...int64) behaviour {
	return func(s *service) { s.worker().Backlogged, s.worker().Connections = n[s.step%len(n)], 10 }
}
