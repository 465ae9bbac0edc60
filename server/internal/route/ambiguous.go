package route

// A Table splits a path at its slashes and then decodes each segment. Much of the
// code behind a route decodes first: gin routes on URL.Path, and http.FileServer
// also resolves its dot segments. To them "/admin%2Fx" and "/a/%2e%2e/admin/x" are
// both "/admin/x", which must not reach them by way of another route's middleware.

import (
	"bytes"
	"math"
	"slices"
)

// ambiguous reports whether path, which matched r, belongs elsewhere once it is decoded.
//
// An escaped slash within a {name} wildcard is data, as in "/branches/fix%2Fone",
// so it counts only if r leaves further routing to its handler.
func (t *Table[H]) ambiguous(root *node[H], r *route[H], method, path []byte, scratch *[]byte) bool {
	if !hasEscapedSlashOrDot(path) {
		return false
	}
	*scratch = appendUnescaped((*scratch)[:0], path)
	decoded := *scratch
	hasDots, lowest := resolveDots(decoded)
	subtree := r.segments[len(r.segments)-1].kind == remainder
	// Behind http.StripPrefix, a path that climbs out of the prefix can name any file.
	if prefix := len(r.segments) - 1; subtree && prefix > 0 && lowest < prefix {
		return true
	}
	suspect := hasDots || ServeMuxMisreads(path)
	takenElsewhere := func(reading []byte) bool {
		other, exact := t.search(root, &query{method: method}, reading)
		if !exact && reading[len(reading)-1] != '/' { // "/admin" belongs to "/admin/"
			if withSlash, exact := t.search(root, &query{method: method, addSlash: true}, reading); exact {
				other = withSlash
			}
		}
		return other != nil && other != r && (suspect || subtree && !other.covers(path))
	}
	return takenElsewhere(decoded) || !isClean(decoded) && takenElsewhere([]byte(clean(string(decoded))))
}

// ServeMuxMisreads reports whether an [net/http.ServeMux] would find other segments in
// path than a Table does. If a path has a byte that should have been escaped, such as
// '|', [net/url.URL.EscapedPath] forgets which of its slashes and dots were. [Escape] mends that.
func ServeMuxMisreads(path []byte) bool {
	return hasEscapedSlashOrDot(path) && slices.ContainsFunc(path, needsEscape)
}

func hasEscapedSlashOrDot(path []byte) bool {
	for {
		_, path, _ = bytes.Cut(path, []byte("%2"))
		if len(path) == 0 {
			return false
		}
		if c := path[0] | 0x20; c == 'e' || c == 'f' {
			return true
		}
	}
}

// resolveDots reports whether path has a dot segment, and the least depth to which
// a ".." leads. Without one, that is more than any pattern's.
func resolveDots(path []byte) (hasDots bool, lowest int) {
	depth, lowest := 0, math.MaxInt
	for segment := range bytes.SplitSeq(path, []byte("/")) {
		switch string(segment) {
		case "":
		case ".":
			hasDots = true
		case "..":
			depth--
			hasDots, lowest = true, min(lowest, depth)
		default:
			depth++
		}
	}
	return hasDots, lowest
}

// covers reports whether p is a subtree that holds path.
func (p *pattern) covers(path []byte) bool {
	for _, s := range p.segments {
		if len(path) == 0 || s.kind == remainder {
			return len(path) > 0
		}
		var segment []byte
		segment, path = cutSegment(path)
		if s.kind == literal && s.text != string(appendUnescaped(nil, segment)) {
			return false
		}
	}
	return false
}
