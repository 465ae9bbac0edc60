package server

import (
	"context"
	"errors"
	"net/http"
	"net/netip"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/stdhttp"
)

// GuardHTTP is [Guard] for an [http.Handler], under Rota or any other server. A waiter
// holds a goroutine; with Guard around [FromHTTP] it does not.
func GuardHTTP(sem *semaphore.Semaphore) func(http.Handler) http.Handler {
	return guardHTTP(func(ctx context.Context, _ *http.Request) (*semaphore.Permit, error) {
		return sem.AcquireBlocking(ctx, 1)
	})
}

// GuardHTTPBy is [GuardHTTP] with a limit for each key, such as [ClientKey].
func GuardHTTPBy[K comparable](sem *semaphore.Keyed[K], key func(*http.Request) K) func(http.Handler) http.Handler {
	return guardHTTP(func(ctx context.Context, r *http.Request) (*semaphore.Permit, error) {
		return sem.AcquireBlocking(ctx, key(r), 1)
	})
}

// acquireMeasured keeps a wait for a permit from passing for the handler's own.
func acquireMeasured(r *http.Request, acquire func(context.Context, *http.Request) (*semaphore.Permit, error)) (*semaphore.Permit, error) {
	if x := stdhttp.CallOf(r); x != nil {
		defer x.Queueing.Leave(x.Queueing.Enter())
	}
	// A half-close has cancelled the context, yet should end no more than a wait.
	return acquire(seam.WaitOnly{Context: r.Context()}, r)
}

// ClientKey is [Request.ClientKey] for an [http.Request].
func ClientKey(r *http.Request) netip.Prefix {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // a Unix socket's gives the zero value
	return prefixOf(remote.Addr())
}

func guardHTTP(acquire func(context.Context, *http.Request) (*semaphore.Permit, error)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			permit, err := acquireMeasured(r, acquire)
			if err != nil {
				refuseHTTP(w, r, err)
				return
			}
			defer permit.Release()
			next.ServeHTTP(w, r)
		})
	}
}

func refuseHTTP(w http.ResponseWriter, r *http.Request, cause error) {
	answer := exchange.ReplyBusy
	if errors.Is(cause, semaphore.ErrClosed) {
		answer = exchange.ReplyOverloaded
	}
	if r.ProtoMajor == 1 && r.ContentLength < 0 {
		w.Header().Set("Connection", "close") // or the refusal would wait for the rest of the body
	}
	w.Header().Set("Retry-After", exchange.RetryAfter(cause))
	if exchange.WantsEvents(r.Method, r.Header.Get("Accept")) {
		w.Header().Set("Content-Type", exchange.EventStreamType)
		_, _ = w.Write(exchange.RetryLater(w.Header(), r.Header.Get("Origin"), cause)) // a client that has left needs no refusal
		return
	}
	http.Error(w, answer.Message, answer.Status)
}
