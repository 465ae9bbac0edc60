package server

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/server/internal/exchange"
)

// checkTimeout is for probes that have no timeout of their own.
const checkTimeout = 5 * time.Second

// Readiness returns a handler that answers 200 while the server should get new clients, and otherwise 503:
// before the start, from [Config.DrainDelay] before a stop drains, in a primary while no worker serves,
// and when one of checks fails. Those run in order for each request, may block, and have 5 s together.
// Their errors and panics are logged, and not shown to the client.
//
// Mount it on any listener, of Rota or of net/http, and name its route in [Config.NeverShed].
func (s *Server) Readiness(checks ...func(context.Context) error) http.Handler {
	checks, failures := slices.Clone(checks), &rate.Sometimes{Interval: 10 * time.Second}
	return healthHandler(func(ctx context.Context) error {
		if err := seam.Open(s.cluster).Ready(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		for i, check := range checks {
			if err := runCheck(ctx, check); err != nil {
				failures.Do(func() { s.cfg.Logger.Warn("a readiness check failed", "check", i+1, "error", err) })
				return fmt.Errorf("check %d failed", i+1)
			}
		}
		return nil
	})
}

func runCheck(ctx context.Context, check func(context.Context) error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
	}()
	return check(ctx)
}

// Liveness is [Server.Readiness] for whether the process needs a restart. It fails while one of its loops has
// been stuck for [cluster.Supervision.HangTimeout], and in a primary while every worker has spent its restarts.
func (s *Server) Liveness() http.Handler {
	return healthHandler(func(context.Context) error { return seam.Open(s.cluster).Live() })
}

type healthHandler func(context.Context) error

func (check healthHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	// A prober may half-close once it has asked, which must not fail the checks.
	if err := check(context.WithoutCancel(r.Context())); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", exchange.PlainText)
	fmt.Fprintln(w, "ok")
}
