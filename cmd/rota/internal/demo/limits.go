package demo

import (
	"context"
	"net/http"
	"time"

	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

// Limits are those that the demo's flags set.
type Limits struct {
	Permits *semaphore.Semaphore // of /limited
	Rate    *ratelimit.Limiter   // of /rated
}

func rated(limiter *ratelimit.Limiter) route {
	return route{
		"GET /rated", "/rated", "ok, or 429 above the rate",
		server.RateLimit(limiter)(func(w *server.Response, _ *server.Request) error { return w.Text(http.StatusOK, "ok") }),
		server.RateLimitHTTP(limiter)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeText(w, "ok") })).ServeHTTP,
	}
}

// dependency stands in for a database: it has a slot for each call that it serves at once, queues the
// rest, and finishes a call whose client has left.
type dependency chan struct{}

const dependencySlots, dependencyLatency = 20, 100 * time.Millisecond

func (d dependency) call() {
	d <- struct{}{}
	time.Sleep(dependencyLatency)
	<-d
}

func adaptive() (route, error) {
	permits, err := semaphore.New(semaphore.Config{Name: "adaptive"})
	if err != nil {
		return route{}, err
	}
	d := make(dependency, dependencySlots)
	onLoop := func(w *server.Response, r *server.Request) error {
		err := r.Task().Offload(func(context.Context) error {
			d.call()
			return nil
		}, scheduler.Named("dependency"))
		if err != nil {
			return err
		}
		return w.Text(http.StatusOK, "ok")
	}
	onGoroutine := func(w http.ResponseWriter, _ *http.Request) {
		d.call()
		writeText(w, "ok")
	}
	return route{
		"GET /adaptive", "/adaptive", "ok from a dependency that serves 20 calls at a time, behind a semaphore that finds that limit",
		server.Guard(permits)(onLoop), server.GuardHTTP(permits)(http.HandlerFunc(onGoroutine)).ServeHTTP,
	}, nil
}
