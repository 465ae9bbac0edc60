package exchange

// An encoded reply takes its memory before its size is known. So while memory is tight, a request
// waits for a permit before its handler starts, if the last one like it had a large reply. It holds
// no memory and no lock then, and a refusal leaves no work half done.

import (
	"strings"
	"sync"

	"github.com/rota/rota/internal/loop/budget"
)

// maxReplySizes bounds the routes and paths that a server remembers.
const maxReplySizes = 1024

// replySizes has the size of the last encoded reply, by replyKey, where that was large.
type replySizes struct {
	mu    sync.Mutex
	sizes map[string]int
}

// replyKey names the requests whose replies are likely to be of one size. A subtree's can be anything.
func (r *Request) replyKey() string {
	name := r.RootRoute
	if name == nil || *name == "" || strings.HasSuffix(*name, "/") || strings.HasSuffix(*name, "...}") {
		const longest = 256
		return string(r.Method) + " " + string(r.Path[:min(len(r.Path), longest)])
	}
	return *name
}

// noteReplySize is given 0 for a reply that was not large after all.
func (r *Request) noteReplySize(size int) {
	known, key := &r.Service.Shared().replySizes, r.replyKey()
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.sizes == nil || len(known.sizes) >= maxReplySizes {
		known.sizes = map[string]int{}
	}
	known.sizes[key] = size
}

func (r *Request) expectedReplySize() int {
	known, key := &r.Service.Shared().replySizes, r.replyKey()
	known.mu.Lock()
	defer known.mu.Unlock()
	return known.sizes[key]
}

// awaitReplyPermit precedes the handler while memory is tight.
func (r *Request) awaitReplyPermit() error {
	size := r.expectedReplySize()
	if size == 0 {
		return nil
	}
	r.Response.expectedLarge = true
	body := int(min(max(r.ContentLength, 0), int64(r.MaxBodyBytes), budget.Limit()/2))
	return r.Transport.AwaitPermit(r.Task, size+body)
}
