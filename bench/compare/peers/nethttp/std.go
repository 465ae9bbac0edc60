package main

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// These handlers do what the demo's under /std/ do, call for call. Importing
// the demo would put all of Rota into this binary.

const eventPeriod = 100 * time.Millisecond

func stdPlaintext(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", peer.ContentType)
	_, _ = io.WriteString(w, peer.Greeting) // The server closes the connection on failure.
}

func stdEvents(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	// The one difference: net/http's WriteTimeout bounds a whole response, and Rota's a stall.
	if control.SetWriteDeadline(time.Time{}) != nil {
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	for n := 1; ; n++ {
		fmt.Fprintf(w, "id: %d\ndata: tick %[1]d\n\n", n)
		if control.Flush() != nil {
			return
		}
		select {
		case <-time.After(eventPeriod):
		case <-r.Context().Done():
			return
		}
	}
}
