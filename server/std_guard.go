package server

import (
	"errors"
	"net/http"
	"net/netip"

	"github.com/rota/rota/semaphore"
)

// GuardHTTP is [Guard] for an [http.Handler], under Rota or any other server. A waiter
// holds a goroutine; with Guard around [FromHTTP] it does not.
func GuardHTTP(sem *semaphore.Semaphore) func(http.Handler) http.Handler {
	return guardHTTP(func(r *http.Request) (*semaphore.Permit, error) {
		// A half-close has cancelled the context, yet should end no more than a wait.
		if permit, err := sem.TryAcquire(1); err == nil {
			return permit, nil
		}
		return sem.AcquireBlocking(r.Context(), 1)
	})
}

// GuardHTTPBy is [GuardHTTP] with a limit for each key, such as [ClientKey].
func GuardHTTPBy[K comparable](sem *semaphore.Keyed[K], key func(*http.Request) K) func(http.Handler) http.Handler {
	return guardHTTP(func(r *http.Request) (*semaphore.Permit, error) {
		k := key(r)
		if permit, err := sem.TryAcquire(k, 1); err == nil {
			return permit, nil
		}
		return sem.AcquireBlocking(r.Context(), k, 1)
	})
}

// ClientKey is [Request.ClientKey] for an [http.Request].
func ClientKey(r *http.Request) netip.Prefix {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // a Unix socket's gives the zero value
	return prefixOf(remote.Addr())
}

func guardHTTP(acquire func(*http.Request) (*semaphore.Permit, error)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			permit, err := acquire(r)
			if err != nil {
				refuseHTTP(w, r, err)
				return
			}
			defer permit.Release()
			next.ServeHTTP(w, r)
		})
	}
}

func refuseHTTP(w http.ResponseWriter, r *http.Request, reason error) {
	answer := errBusy
	if errors.Is(reason, semaphore.ErrClosed) {
		answer = errOverloaded
	}
	if r.ProtoMajor == 1 && r.ContentLength < 0 {
		w.Header().Set("Connection", "close") // or the refusal would wait for the rest of the body
	}
	w.Header().Set("Retry-After", "1")
	http.Error(w, answer.Message, answer.Status)
}
