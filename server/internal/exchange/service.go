package exchange

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/trustedproxy"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server/internal/admission"
)

// Service is one HTTP listener on one worker: what its requests share, whichever transport carries them.
type Service struct {
	Cfg       Config
	Worker    *cluster.Worker
	Core      *core.Loop
	Drain     Drain
	Handler   Handler
	Std       StdRunner
	Admission *admission.Controller
	Requests  *metrics.RequestMeter // nil without metrics
	Shared    func() *SharedLimits

	date      string
	dateUntil time.Duration // on the loop's clock
}

// Config is the part of server.Config that bounds requests, with its defaults.
type Config struct {
	http1.Limits
	MaxBodyBytes, MinBodyRate               int
	HeaderTimeout, BodyTimeout, IdleTimeout time.Duration
	WriteTimeout                            time.Duration
	Watermarks                              backpressure.Watermarks
	Proxies                                 trustedproxy.Proxies
}

// Drain is what a worker tells the engines of its graceful stop.
type Drain interface {
	// DrainNotified reports whether c has been told to end, or is about to be.
	DrainNotified(c *reactor.Conn) bool
	// Grace returns how long a drain waits for c if it is quiet.
	Grace(c *reactor.Conn) time.Duration
	// TakeOver gives c the handler that open returns, and tells that of a drain which has begun.
	TakeOver(c *reactor.Conn, open func(*reactor.Conn) reactor.Handler) reactor.Handler
}

// Handler is a listener's handler.
type Handler interface {
	// Route runs none of the user's code. It returns the name of r's route, or nil.
	Route(r *Request) *string
	ServeRequest(r *Request) error
}

// StdRunner serves a request with an http.Handler, and awaits its return.
type StdRunner interface {
	ServeStd(r *Request, h http.Handler) error
}

// Serve runs the handler in r's task, once the request is admitted.
func (s *Service) Serve(r *Request) error {
	if string(r.Path) == "*" && string(r.Method) == http.MethodOptions {
		return nil // OPTIONS * asks only whether a server is there
	}
	r.RootRoute = s.Handler.Route(r)
	if err := s.Admission.Admit(&r.Ticket, r, r.Task, r.RootRoute); err != nil {
		return err
	}
	if budget.Tight() {
		if err := r.awaitReplyPermit(); err != nil {
			return err
		}
	}
	return s.Handler.ServeRequest(r)
}

// Date returns the value of the Date field, which it formats once a second.
func (s *Service) Date() string {
	if s.Core.Now() >= s.dateUntil {
		s.formatDate()
	}
	return s.date
}

func (s *Service) formatDate() {
	now := time.Now()
	s.date = now.UTC().Format(http.TimeFormat)
	s.dateUntil = s.Core.After(time.Second - time.Duration(now.Nanosecond()))
}

// SharedLimits bounds the requests of all listeners and workers together.
type SharedLimits struct {
	replySizes replySizes
	Goroutines *semaphore.Semaphore // of http.Handlers
	// GoroutinesSet is whether the user chose that semaphore's limit.
	GoroutinesSet bool
	// ExtraStreams counts each HTTP/2 connection's streams but one, so that a few
	// connections cannot take the room that the limit on connections leaves the others.
	ExtraStreams    atomic.Int64
	MaxExtraStreams int64
}

// IdleTime is how long c's idle timeout has been running. c's read timeout must be that one.
func (s *Service) IdleTime(c *reactor.Conn) time.Duration {
	return min(s.Cfg.IdleTimeout, core.LongestDelay) - seam.Open(c.Loop()).ReadTimeLeft(c)
}
