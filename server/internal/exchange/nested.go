package exchange

// Where net/http middleware wraps a loop handler, that handler gets a request of its own. Its transport is the
// middleware's http.Request and http.ResponseWriter. The outer request is the one that is admitted and measured.

import (
	"context"
	"net"
	"net/url"

	"github.com/rota/rota/server/internal/route"
)

// Outer is what a nested request can ask of the one around it. Its methods are loop-only.
type Outer interface {
	// BecomeStream is [Request.BecomeStream].
	BecomeStream()
	// Hijack awaits the sending of the output so far, and takes the connection from the middleware's writer.
	Hijack() (net.Conn, error)
	// ParsedForm returns a copy of the fields that the middleware has parsed from the body, and the name of one that is a file.
	ParsedForm() (fields url.Values, file string)
}

// Heritage is what a nested request starts with. It refers to none of the outer one's memory, so it can outlast that.
type Heritage struct {
	// Path is escaped, as it was sent.
	Path []byte
	// WriterEncoding is that of the outer response.
	WriterEncoding string

	match        route.Match[RouteHandler]
	outcome      route.Outcome
	routed       bool
	routedBy     *route.Table[RouteHandler]
	routedPath   []byte
	rootRoute    *string
	maxBodyBytes int
	logScope     context.Context
	render       func(*Handle, ErrorReply) (string, []byte)
}

// Heritage returns r's.
func (r *Request) Heritage() Heritage {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := Heritage{
		Path: append([]byte(nil), r.Path...), match: r.Match.Clone(), outcome: r.Outcome, routed: r.Routed, routedBy: r.RoutedBy, routedPath: r.routedPath,
		rootRoute: r.RootRoute, maxBodyBytes: r.MaxBodyBytes, logScope: r.LogScope, render: r.Response.Render, WriterEncoding: r.Response.WriterEncoding,
	}
	if h.routedPath == nil {
		h.routedPath = h.Path
	}
	return h
}

// Inherit follows Begin. The route stays the outer request's, whatever the middleware did to the path.
func (r *Request) Inherit(h *Heritage) {
	r.Match, r.Outcome, r.Routed, r.routedPath, r.RootRoute = h.match, h.outcome, h.routed, h.routedPath, h.rootRoute
	r.RoutedBy, r.MaxBodyBytes, r.LogScope, r.Response.Render = h.routedBy, h.maxBodyBytes, h.logScope, h.render
}

// RoutedPath returns the path that Match is for.
func (r *Request) RoutedPath() []byte {
	if r.routedPath != nil {
		return r.routedPath
	}
	return r.Path
}

// Remainder returns the end of the path that the route's final slash or "{name...}" matched, or else all of Path.
func (r *Request) Remainder() []byte {
	routed := r.RoutedPath()
	if rest := r.Match.Remainder(routed); r.Routed && len(rest) < len(routed) {
		return rest
	}
	return r.Path
}

// SureLength is ContentLength, or unknown if middleware has put another body in the place of the client's.
func (r *Request) SureLength() int64 {
	if r.BodyReplaced {
		return UnknownLength
	}
	return r.ContentLength
}
