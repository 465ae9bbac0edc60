package exchange

// A browser's EventSource gives up for good at any status but 200, and reconnects when a stream
// ends. So its request is refused with a stream that only says when to come back.

import (
	"fmt"
	"math/rand/v2"
	"net/http"
)

// EventStreamType is the content type of server-sent events.
const EventStreamType = "text/event-stream"

// WantsEvents reports whether a request with this method and Accept field is an EventSource's.
func WantsEvents(method, accept string) bool {
	return method == http.MethodGet && accept == EventStreamType
}

// settableFields is a response's header, for either kind of handler.
type settableFields interface {
	Get(name string) string
	Set(name, value string)
}

// RetryLater returns the body of such a refusal, and sets its fields. Times differ, so that clients do not all return together.
func RetryLater(header settableFields, origin string, cause error) []byte {
	header.Set("Cache-Control", "no-store")
	// A request that is shed has met no middleware for CORS, and a page could not read the refusal. It holds no secret.
	if origin != "" && header.Get("Access-Control-Allow-Origin") == "" {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	}
	return fmt.Appendf(nil, "retry: %d\n\n", 1000*retrySeconds(cause)+rand.N[int64](2000))
}
