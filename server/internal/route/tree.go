package route

import (
	"bytes"
	"net/http"
)

// endOfPath is the literal that stands for a final slash, as {$} matches. As in
// ServeMux, a segment that is just an escaped slash is taken for it.
const endOfPath = "/"

// node is a position in a path.
type node[H any] struct {
	literals index[H]  // children by unescaped segment
	wildcard *node[H]  // the child for {name}
	here     routes[H] // patterns that end here
	below    routes[H] // patterns that end here with a slash or {name...}
	whole    index[H]  // in a root only: the nodes of literal paths
}

// route is a registered pattern.
type route[H any] struct {
	pattern
	handler H
}

// routes share a path and differ in method.
type routes[H any] []*route[H]

// pick prefers the method itself, then GET for HEAD, then a route for any method.
func (rs routes[H]) pick(method []byte) (best *route[H]) {
	for _, r := range rs {
		switch {
		case r.method == string(method):
			return r
		case r.method == "" && best == nil,
			r.method == http.MethodGet && string(method) == http.MethodHead:
			best = r
		}
	}
	return best
}

// insert adds r to the tree whose root is n.
func (n *node[H]) insert(r *route[H]) {
	at := n
	for _, s := range r.segments {
		switch s.kind {
		case literal:
			at = at.literals.add(s.text, new(node[H]))
		case single:
			if at.wildcard == nil {
				at.wildcard = new(node[H])
			}
			at = at.wildcard
		case remainder:
			at.below = append(at.below, r)
			return
		}
	}
	at.here = append(at.here, r)
	if path, ok := r.literalPath(); ok {
		n.whole.add(path, at)
	}
}

// query is the part of a search that does not change on the way down.
type query struct {
	method   []byte
	scratch  *[]byte // room to unescape a segment
	escaped  bool    // the path has a '%'
	addSlash bool    // search as if the path ended with one more slash
}

// search returns the most specific route for path, and whether it matched
// without a remainder taking anything. Conflicts are refused by Add, so the
// routes matching one request are nested and the first found is the narrowest.
func (n *node[H]) search(q *query, path []byte) (r *route[H], exact bool) {
	if n == nil {
		return nil, false
	}
	if len(path) == 0 && !q.addSlash {
		return n.here.pick(q.method), true
	}
	if len(path) == 0 || len(path) == 1 && !q.addSlash {
		if end := n.literals.get([]byte(endOfPath)); end != nil {
			if r := end.here.pick(q.method); r != nil {
				return r, true
			}
		}
		return n.below.pick(q.method), true
	}

	segment, rest := cutSegment(path)
	if q.escaped && bytes.IndexByte(segment, '%') >= 0 {
		*q.scratch = appendUnescaped((*q.scratch)[:0], segment)
		segment = *q.scratch
	}
	// Decided now because the search below reuses scratch.
	tryWildcard := n.wildcard != nil && string(segment) != endOfPath
	if child := n.literals.get(segment); child != nil {
		if r, exact := child.search(q, rest); r != nil {
			return r, exact
		}
	}
	if tryWildcard {
		if r, exact := n.wildcard.search(q, rest); r != nil {
			return r, exact
		}
	}
	return n.below.pick(q.method), false
}
