package reactor

import (
	"sync/atomic"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/metrics"
)

// connCounts counts a loop's connections by state, for other goroutines to read.
type connCounts struct{ paused, backlogged atomic.Int64 }

// SetWorker names the loop in stall reports and profiles, before it runs.
func (p *internals) SetWorker(id int) { p.loop.watchdog.SetWorker(id) }

// Requests returns the meter for the loop's requests.
func (p *internals) Requests() *metrics.RequestMeter { return &p.loop.requests }

// RecentStalls returns that part of Metrics, for much less work. It is safe from any goroutine.
func (p *internals) RecentStalls() []metrics.Stall {
	_, recent := p.loop.watchdog.Read()
	return recent
}

// IOUring returns that part of Metrics. It is safe from any goroutine.
func (p *internals) IOUring() metrics.IOUring {
	batcher, ok := p.loop.poller.(driver.Batcher)
	if !ok {
		return metrics.IOUring{Reason: "only the epoll driver uses it"}
	}
	if err := batcher.NoRing(); err != nil {
		return metrics.IOUring{Reason: err.Error()}
	}
	return metrics.IOUring{InUse: true}
}

// Metrics returns all that the loop knows of itself. It is safe from any goroutine.
func (p *internals) Metrics() metrics.Worker {
	l, meter := p.loop, p.loop.core.Meter()
	w := metrics.Worker{
		Loop: meter.Read(), Paused: l.counts.paused.Load(), Backlogged: l.counts.backlogged.Load(), Routes: l.requests.Read(meter.Clock()),
	}
	w.IOUring, w.HTTP2 = new(p.IOUring()), l.requests.HTTP2.Read()
	w.Stalls, w.RecentStalls = l.watchdog.Read()
	return w
}
