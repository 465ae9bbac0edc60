package e2e

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

var simulateFor = flag.Duration("simulate", 0, "go on to further seeds for this long")

const (
	quickSeeds = 60
	// A connection moves in about one run of thirty, and not in the same ones each time.
	mostSeedsForAMove = 1000
	// timeout is every one that a client can run into. A stall outlasts it, and the freeze of a client does.
	timeout = 2 * time.Second
)

func TestSimulatedServersKeepTheirGuarantees(t *testing.T) {
	first, end := rig.Seed(t), time.Now().Add(*simulateFor)
	var seeds uint64
	var served, excused, moves int64
	for ; (seeds < quickSeeds || moves == 0 && seeds < mostSeedsForAMove || time.Now().Before(end)) && !t.Failed(); seeds++ {
		p := newPlan(first + seeds)
		rig.Simulate(t, first+seeds, p.faults, func(r *rig.Rig) {
			w := p.play(r)
			served, excused, moves = served+w.served.Load(), excused+w.excused.Load(), moves+w.moves.Load()
			if p.cfg.Policy == cluster.SourceHash && w.moves.Load() > 0 {
				r.Error("a connection moved under source-hash")
			}
		})
	}
	t.Logf("%d seeds from %d: %d exchanges were whole, %d clients were cut off with cause, and %d moved", seeds, first, served, excused, moves)
	if !t.Failed() && (excused == 0 || moves == 0 || served < 2*excused) {
		t.Error("the faults are out of proportion, so this shows little")
	}
}

// plan is one run, as its seed decides.
type plan struct {
	random *rand.Rand
	forUDP *rand.Rand // apart, so that the peers do not change the other clients of a seed
	faults sim.Faults
	cfg    server.Config
	budget int64         // 0 leaves it ample
	stopAt time.Duration // 0 is after the last client
	busy   int           // further clients, which keep their loops busy
}

func newPlan(seed uint64) plan {
	random := rand.New(rand.NewPCG(seed, 1))
	p := plan{
		random: random, forUDP: rand.New(rand.NewPCG(seed, 3)),
		faults: sim.Faults{
			Short: pick(random, 0, 0.1, 0.6), Reset: pick(random, 0, 0, 0, 0, 0.01),
			Delay: pick(random, 0, 0.05, 0.5), MaxDelay: pick(random, 100*time.Microsecond, 2*time.Millisecond),
		},
		cfg: server.Config{
			Workers: 1 + random.IntN(3), Debug: oneIn(random, 10),
			Policy:         pick(random, cluster.RoundRobin, cluster.LeastConnections, cluster.SourceHash),
			MaxConnections: pick(random, 0, 0, 0, 3), MaxGoroutines: pick(random, 0, 0, 2),
			Watermarks:    pick(random, backpressure.Watermarks{}, backpressure.Watermarks{High: 1 << 10, Low: 1 << 8}),
			HeaderTimeout: timeout, BodyTimeout: timeout, WriteTimeout: timeout, HandshakeTimeout: timeout,
			DrainTimeout: pick(random, time.Hour, time.Hour, time.Hour, 30*time.Millisecond),
		},
		budget: pick[int64](random, 0, 0, 0, 0, 0, 1<<20),
		stopAt: time.Duration(pick(random, 0, 1+random.Int64N(int64(100*time.Millisecond)), 1+random.Int64N(int64(4*time.Second)))),
		busy:   pick(random, 0, 0, 3, 5),
	}
	p.faults.Loss, p.faults.Reorder = pick(p.forUDP, 0, 0, 0.05), pick(p.forUDP, 0, 0, 0.2)
	return p
}

func (p plan) play(r *rig.Rig) *world {
	if _, ample := backpressure.MemoryUse(); p.budget > 0 {
		r.Must(backpressure.SetMemoryBudget(p.budget))
		defer func() { r.Must(backpressure.SetMemoryBudget(ample)) }()
	}
	certificate := certs.New(r, "localhost")
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	s, wait := launch(ctx, r, p.cfg, certificate)

	hurried, stopped := p.cfg.DrainTimeout < timeout, func() bool { return ctx.Err() != nil }
	w := &world{
		Rig: r, addresses: s.addresses(), tls: certificate.Client(), readers: &s.readers,
		stall: timeout + time.Second, freeze: 3 * timeout, patience: 10 * time.Minute,
		lossy: p.faults.Reset > 0 || hurried && p.stopAt > 0, crowded: p.cfg.MaxConnections > 0, draining: stopped, stopped: stopped,
	}
	var clients sync.WaitGroup
	for range 5 + p.random.IntN(20) {
		seed, delay := p.random.Uint64(), time.Duration(p.random.Int64N(int64(pick(p.random, 50*time.Millisecond, 3*time.Second))))
		clients.Go(func() {
			time.Sleep(delay)
			w.visit(seed)
		})
	}
	for range p.busy {
		seed := p.random.Uint64()
		clients.Go(func() { w.visitWith(seed, busyHTTP1) })
	}
	w.udpFaults = p.faults
	for range p.forUDP.IntN(5) {
		seed, delay := p.forUDP.Uint64(), time.Duration(p.forUDP.Int64N(int64(100*time.Millisecond)))
		clients.Go(func() {
			time.Sleep(delay)
			w.visitUDP(seed)
		})
	}
	defer p.watchLimits(s)()
	if time.Sleep(p.stopAt); p.stopAt == 0 {
		clients.Wait()
	}
	stop()
	if err := wait(); err != nil && (!hurried || !errors.Is(err, cluster.ErrDrainTimeout)) {
		r.Errorf("the stop failed: %v", err)
	}
	clients.Wait()
	if checkAftermath(r, s); r.Failed() {
		r.Logf("faults: %+v; stop at %v; budget: %d; %+v", p.faults, p.stopAt, p.budget, p.cfg)
	}
	return w
}

func launch(ctx context.Context, r *rig.Rig, cfg server.Config, certificate certs.Cert) (s *site, wait func() error) {
	cfg.Mode, cfg.Driver, cfg.Logger = cluster.WorkerMode, reactor.Driver(r.Driver), r.Logger
	s, err := newSite(cfg, certificate.Server())
	r.Must(err)
	wait, err = s.start(ctx)
	r.Must(err)
	return s, wait
}

func (p plan) watchLimits(s *site) (stop func()) {
	var look *time.Timer
	look = time.AfterFunc(time.Hour, func() {
		connections := 0
		for _, ln := range s.doors {
			connections += ln.Connections()
		}
		s.require(p.cfg.MaxConnections == 0 || connections <= p.cfg.MaxConnections || s.Draining().Err() != nil, "there are %d connections", connections)
		used, limit := backpressure.MemoryUse()
		s.require(used <= 2*limit, "%d bytes are buffered, with a budget of %d", used, limit)
		look.Reset(7 * time.Millisecond)
	})
	look.Reset(0)
	return func() { look.Stop() }
}

func checkAftermath(r *rig.Rig, s *site) {
	if used, _ := backpressure.MemoryUse(); used != 0 {
		r.Errorf("%d bytes are still counted as buffered", used)
	}
	var stacks int64
	for line := range strings.Lines(r.Logged()) {
		if isAlarming(line) {
			r.Error("logged:", line)
		}
		if strings.Contains(line, "level=ERROR") && strings.Contains(line, " stack=") {
			stacks++
		}
	}
	if crashes := s.crashes.Load(); stacks != crashes {
		r.Errorf("%d handlers crashed, and %d stacks were logged", crashes, stacks)
	}
}

// isAlarming reports whether a line of the log is an error that no handler made on purpose.
func isAlarming(line string) bool {
	for _, purpose := range []string{deliberate, "path=/goexit", "path=/deadline"} {
		if strings.Contains(line, purpose) {
			return false
		}
	}
	return strings.Contains(line, "level=ERROR")
}
