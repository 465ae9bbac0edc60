package proxy

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/scheduler"
)

const (
	// checksToFail is how many in a row make an upstream unhealthy. One success undoes that.
	checksToFail = 2
	// checksOutlast is how long checks go on without a request, as nothing tells a proxy that it is no longer used.
	checksOutlast = 10 * time.Minute
)

// startChecks has each upstream checked by whichever worker finds it due first.
func (p *Proxy) startChecks(w *worker, owner *cluster.Worker) {
	loop := owner.Loop().Loop
	core := tasks.Core(loop)
	checkDue := func() {
		if core.Now()-w.usedAt > checksOutlast || owner.Draining().Err() != nil {
			w.checks.Stop()
			w.checks = nil
			return
		}
		for _, u := range *p.upstreams.Load() {
			if u.claimCheck(p.cfg.HealthInterval) {
				scheduler.Go(owner.Draining(), loop, func(t *scheduler.Task) (struct{}, error) {
					p.check(t, u)
					return struct{}{}, nil
				})
			}
		}
	}
	core.Under(context.Background(), func() {
		w.checks = loop.SetInterval(p.cfg.HealthInterval, checkDue)
		w.checks.Unref()
		checkDue()
	})
}

func (u *upstream) claimCheck(interval time.Duration) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := time.Now()
	due := !now.Before(u.nextCheck)
	if due {
		u.nextCheck = now.Add(interval * 9 / 10) // a timer's next firing may be less late than this one
	}
	return due
}

func (p *Proxy) check(t *scheduler.Task, u *upstream) {
	err := p.ask(t, u)
	if t.Err() != nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.failedChecks++
	if err == nil {
		u.failedChecks = 0
	}
	unhealthy := u.failedChecks >= checksToFail
	switch log := t.Loop().Logger(); {
	case u.unhealthy.Swap(unhealthy) == unhealthy:
	case unhealthy:
		log.Warn("an upstream fails its health check", "upstream", u.name, "error", err)
	default:
		log.Info("an upstream is healthy again", "upstream", u.name)
	}
}

func (p *Proxy) ask(t *scheduler.Task, u *upstream) error {
	const largestAnswer = 1 << 20
	pool, err := p.pools.For(t.Loop(), u.origin)
	if err != nil {
		return err
	}
	call := &outbound.Call{
		Request: outbound.Request{Method: http.MethodGet, Host: u.host, Target: p.cfg.HealthPath},
		Whole:   largestAnswer, Timeout: p.cfg.HealthInterval,
	}
	pool.Start(call)
	defer call.Close()
	if err := call.Changed.Until(t, call.Done); err != nil {
		return err
	}
	if status := call.Reply.Status; call.Err() == nil && status >= http.StatusBadRequest {
		return fmt.Errorf("it answered %d", status)
	}
	return call.Err()
}
