package server

import (
	"context"
	"net/http"

	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/scheduler"
)

// RateLimit counts each request against limiter. One that is over the rate gets 429, before its body is
// read, with a Retry-After by which the rate has room for it. A handler that calls
// [ratelimit.Limiter.Allow] itself, say with a weight, gets the same by returning the error.
func RateLimit(limiter *ratelimit.Limiter) Middleware {
	return rateLimit(func(t *scheduler.Task, _ *Request) error { return limiter.Allow(t, 1) })
}

// RateLimitBy is [RateLimit] with a rate for each key, such as [Request.ClientKey].
func RateLimitBy[K comparable](limiter *ratelimit.Keyed[K], key func(*Request) K) Middleware {
	return rateLimit(func(t *scheduler.Task, r *Request) error { return limiter.Allow(t, key(r), 1) })
}

func rateLimit(allow func(*scheduler.Task, *Request) error) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			state, err := r.handle().InOwnTask()
			if err != nil {
				return err
			}
			if err := allow(state.Task, r); err != nil {
				return err
			}
			return next(w, r)
		}
	}
}

// RateLimitHTTP is [RateLimit] for an [http.Handler], under Rota or any other server.
func RateLimitHTTP(limiter *ratelimit.Limiter) func(http.Handler) http.Handler {
	return rateLimitHTTP(func(ctx context.Context, _ *http.Request) error { return limiter.AllowBlocking(ctx, 1) })
}

// RateLimitHTTPBy is [RateLimitHTTP] with a rate for each key, such as [ClientKey].
func RateLimitHTTPBy[K comparable](limiter *ratelimit.Keyed[K], key func(*http.Request) K) func(http.Handler) http.Handler {
	return rateLimitHTTP(func(ctx context.Context, r *http.Request) error { return limiter.AllowBlocking(ctx, key(r), 1) })
}

func rateLimitHTTP(allow func(context.Context, *http.Request) error) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// A half-close has cancelled the context, and that client still gets its reply.
			if err := allow(context.WithoutCancel(r.Context()), r); err != nil {
				refuseHTTP(w, r, err)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// RateLimitFrames returns a [TCPHandler.Frame] that counts each frame against limiter. For one that is over the rate,
// refused is called with a [*ratelimit.ExceededError] to answer it; if that is nil, the connection is closed with the cause.
func RateLimitFrames[S any](
	limiter *ratelimit.Limiter,
	handle func(c *Conn[S], frame []byte) error,
	refused func(c *Conn[S], frame []byte, cause error) error,
) func(*Conn[S], []byte) error {
	return func(c *Conn[S], frame []byte) error {
		return handleOrRefuse(c, frame, limiter.Allow(c.Task(), 1), handle, refused)
	}
}

// RateLimitFramesBy is [RateLimitFrames] with a rate for each key, such as [Conn.ClientKey].
func RateLimitFramesBy[S any, K comparable](
	limiter *ratelimit.Keyed[K],
	key func(*Conn[S]) K,
	handle func(c *Conn[S], frame []byte) error,
	refused func(c *Conn[S], frame []byte, cause error) error,
) func(*Conn[S], []byte) error {
	return func(c *Conn[S], frame []byte) error {
		return handleOrRefuse(c, frame, limiter.Allow(c.Task(), key(c), 1), handle, refused)
	}
}
