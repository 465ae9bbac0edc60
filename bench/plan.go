package bench

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/setting"
)

const (
	// forever can be added to itself a few times without overflow.
	forever     = 50 * 365 * 24 * time.Hour
	maxRate     = 1e9
	maxLoops    = 1024
	maxInFlight = 1 << 24
	// pacedDatagrams is how many a socket may have in flight at a fixed rate, so that lost ones do not hold back the rest.
	pacedDatagrams = 4096
)

// plan is a Config that was checked, with its defaults filled in. Loops share it, and only read it.
type plan struct {
	Config
	target     target   // with Targets, only its scheme and host
	scripts    []script // one for each of the Targets, or else just one
	single     bool     // every connection carries one request
	pacedDepth int      // replaces Pipeline at a fixed rate, unless it is 0
}

func newPlan(cfg Config) (plan, error) {
	p := plan{Config: cfg}
	var problems setting.Problems
	p.checkLoad(&problems)
	p.checkTimes(&problems)
	prepare := p.prepareURL
	if len(p.Targets) > 0 {
		prepare = p.prepareTargets
	}
	if err := errors.Join(prepare(), problems.Err()); err != nil {
		return plan{}, err
	}
	p.prepareTLS()
	if p.target.protocol == protocolUDP {
		p.prepareUDP(cfg)
	}
	p.single = !slices.ContainsFunc(p.scripts, func(s script) bool { return !s.single })
	return p, nil
}

func (p *plan) prepareURL() (err error) {
	if p.target, err = parseTarget(p.URL); err != nil {
		return fmt.Errorf("bad URL: %w", err)
	}
	only, err := newScript(p.target, p.Config)
	p.scripts = []script{only}
	return err
}

// prepareUDP replaces the defaults that suit only a protocol which loses nothing.
func (p *plan) prepareUDP(given Config) {
	if given.Timeout == 0 {
		p.Timeout = time.Second
	}
	if given.Pipeline == 0 {
		p.pacedDepth = min(pacedDatagrams, maxInFlight/p.Connections)
	}
}

func (p *plan) checkLoad(problems *setting.Problems) {
	setting.Default(problems, "Connections", &p.Connections, 50)
	setting.Default(problems, "Loops", &p.Loops, max(procs.Cores()/2, 1))
	setting.Default(problems, "Pipeline", &p.Pipeline, 1)
	setting.Default(problems, "Requests", &p.Requests, 0)
	if p.Loops > maxLoops {
		problems.Add(fmt.Errorf("%d threads (Loops) are too many: there can be at most %d", p.Loops, maxLoops))
	}
	problems.Add(checkRate("Rate", p.Rate))
	p.Loops = min(p.Loops, p.Connections)
	p.checkStreams(problems)
	if p.depth() > maxInFlight/p.Connections {
		problems.Add(fmt.Errorf("%d connections with %d requests each are too many: at most %d requests can be in flight", p.Connections, p.depth(), maxInFlight))
	}
	if p.NewConnections && p.Pipeline > 1 {
		problems.Add(errors.New("requests cannot be pipelined when each has a new connection"))
	}
}

func (p *plan) checkStreams(problems *setting.Problems) {
	p.HTTP2 = p.HTTP2 || p.Streams != 0
	if !p.HTTP2 {
		return
	}
	setting.Default(problems, "Streams", &p.Streams, 1)
	if p.Pipeline > 1 {
		problems.Add(errors.New("HTTP/2 has no pipeline: set its streams instead"))
	}
	if p.NewConnections && p.Streams > 1 {
		problems.Add(errors.New("a connection cannot have several streams when each request has a new one"))
	}
}

// depth returns how many requests may be in flight on a connection.
func (p *plan) depth() int { return max(p.pipeline(), p.Streams) }

func (p *plan) pipeline() int {
	if p.Rate > 0 && p.pacedDepth > 0 {
		return p.pacedDepth
	}
	return p.Pipeline
}

func checkRate(name string, rate float64) error {
	if math.IsNaN(rate) || rate < 0 || rate > maxRate {
		return fmt.Errorf("%s is %v: it must be from 0 to a billion requests a second", name, rate)
	}
	return nil
}

func (p *plan) checkTimes(problems *setting.Problems) {
	duration, interval := 10*time.Second, time.Second
	if p.Requests > 0 {
		duration = 0
	}
	setting.Default(problems, "Duration", &p.Duration, duration)
	if p.Duration > 0 && p.Duration <= time.Minute {
		interval = 250 * time.Millisecond
	}
	setting.Default(problems, "Interval", &p.Interval, interval)
	setting.Default(problems, "Warmup", &p.Warmup, 0)
	setting.Default(problems, "Timeout", &p.Timeout, 10*time.Second)
	if p.Interval < time.Millisecond {
		problems.Add(fmt.Errorf("the Interval is %v: it must be at least 1ms", p.Interval))
	}
	for _, d := range []*time.Duration{&p.Duration, &p.Interval, &p.Warmup, &p.Timeout} {
		*d = min(*d, forever)
	}
}

func (p *plan) prepareTLS() {
	if !p.target.secure {
		p.TLS = nil
		return
	}
	p.TLS = cmp.Or(p.TLS, &tls.Config{}).Clone()
	p.TLS.ServerName = cmp.Or(p.TLS.ServerName, p.target.url.Hostname())
	switch {
	case p.HTTP2:
		// With h2 alone, a server that lacks it would fail the handshake, and the cause would be less clear.
		p.TLS.NextProtos = []string{"h2", "http/1.1"}
	case p.target.protocol != protocolEcho:
		p.TLS.NextProtos = []string{"http/1.1"}
	}
}

func (p *plan) settings() Settings {
	s := Settings{
		URL:         p.target.String(),
		Connections: p.Connections, Loops: p.Loops, Pipeline: p.pipeline(), HTTP2: p.HTTP2, Streams: p.Streams, NewConnections: p.NewConnections,
		Rate: p.Rate, DurationSeconds: p.Duration.Seconds(), Requests: p.Requests,
		WarmupSeconds: p.Warmup.Seconds(), TimeoutSeconds: p.Timeout.Seconds(),
	}
	if only := &p.scripts[0]; len(p.Targets) == 0 {
		s.Method, s.HeaderNames, s.BodyBytes = only.method, only.headerNames(), len(only.body)
	}
	return s
}
