package client

import (
	"fmt"
	"net/http"

	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/internal/wire/http1"
)

// A call's error begins with its method and URL, less the query and any password. A timeout
// matches [context.DeadlineExceeded], and a reply that was cut short [io.ErrUnexpectedEOF].
var (
	// ErrConnect means that no connection could be made.
	ErrConnect = outbound.ErrConnect
	// ErrNoReply means that the connection ended before the reply began. The upstream may have acted on the request.
	ErrNoReply = outbound.ErrNoReply
	// ErrMalformed means that the reply breaks HTTP's rules, or has too large a head.
	ErrMalformed = http1.ErrResponse
	// ErrTooLarge means that the reply's body is past [Config.MaxBodyBytes].
	ErrTooLarge = outbound.ErrTooLarge
	// ErrAnswered means that the upstream has sent its whole reply, and takes no more of an upload.
	ErrAnswered = outbound.ErrAnswered
)

// StatusError is a reply whose status is not 2xx, where JSON was wanted.
type StatusError struct {
	Status int
	Header http.Header
	// Body is the reply's whole body, which often says what went wrong.
	Body []byte
}

func (e *StatusError) Error() string {
	const excerpt = 200
	return fmt.Sprintf("the upstream answered %d %s: %q", e.Status, http.StatusText(e.Status), e.Body[:min(len(e.Body), excerpt)])
}
