package exchange

import (
	"net"

	"github.com/rota/rota/scheduler"
)

// Filter stands between one response and its transport, and changes the body. The
// response's Length and Written go on counting what the handler sends.
type Filter interface {
	Transport
	// Changes reports whether the body that was begun is being changed.
	Changes() bool
	// CatchUp awaits the passing on of all that was sent. That needs nothing of the client, and cancellation does not end it.
	CatchUp(t *scheduler.Task)
	// End passes on the end of a whole body, or else drops what it holds. It does not await, and does nothing the second time.
	End(whole bool) error
}

// filtering is a filter, and what it stands in for.
type filtering struct {
	ConnOwner
	filter    Filter
	transport Transport
}

// LendSocket keeps sendfile from going round the filter.
func (f *filtering) LendSocket() net.Conn {
	if f.filter.Changes() {
		return nil
	}
	return f.ConnOwner.LendSocket()
}

// CanFilter reports whether the response has neither begun nor got a filter.
func (r *Request) CanFilter() bool { return r.filtering == nil && !r.Response.Committed }

// SetFilter makes f the transport until the request ends.
func (r *Request) SetFilter(f Filter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.filtering = &filtering{ConnOwner: r.Owner, filter: f, transport: r.Transport}
	r.Transport = f
	if r.Owner != nil {
		r.Owner = r.filtering
	}
}

func (r *Request) removeFilter() {
	f := r.filtering
	_ = f.filter.End(false) // it has ended already, unless the connection was hijacked
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Transport, r.Owner, r.filtering = f.transport, f.ConnOwner, nil
}

// endFilter reports whether the response is still whole.
func (r *Request) endFilter(whole bool) bool {
	if r.filtering == nil {
		return whole
	}
	return r.filtering.filter.End(whole) == nil && whole
}
