// Package overload is the work that both servers do in the overload rows.
package overload

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// The routes. Those that compute take the parameter rounds.
const (
	Computes   = "/overload/computes"
	Awaits     = "/overload/awaits"
	Std        = "/overload/std"
	Dependency = "/overload/dependency"
	Guarded    = "/overload/guarded"
	Adaptive   = "/overload/adaptive"
)

const (
	// Wait is how long Awaits does so before it computes.
	Wait = 5 * time.Millisecond
	// Slots is how many calls the dependency serves at a time, for callTime each. It queues the rest.
	Slots    = 20
	callTime = 100 * time.Millisecond
)

var slots = make(chan struct{}, Slots)

// Call calls the dependency. The end of ctx takes it out of the queue, and does not stop it once it has begun.
func Call(ctx context.Context) error {
	select {
	case slots <- struct{}{}:
		time.Sleep(callTime)
		<-slots
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Rehash applies SHA-256 to 32 zero bytes. A number of rounds that is malformed counts as 0.
func Rehash(rounds string) string {
	var sum [sha256.Size]byte
	n, _ := strconv.Atoi(rounds)
	for range n {
		sum = sha256.Sum256(sum[:])
	}
	return fmt.Sprintf("%x", sum)
}

// Compute is the http.Handler that computes.
func Compute(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, Rehash(r.FormValue("rounds")))
}

// Register adds the routes as net/http would have them, but for Guarded and Adaptive.
func Register(mux *http.ServeMux) {
	mux.HandleFunc("GET "+Computes, Compute)
	mux.HandleFunc("GET "+Std, Compute)
	mux.HandleFunc("GET "+Awaits, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(Wait)
		Compute(w, r)
	})
	mux.HandleFunc("GET "+Dependency, func(w http.ResponseWriter, r *http.Request) {
		if Call(r.Context()) == nil {
			fmt.Fprint(w, Rehash("0"))
		}
	})
}
