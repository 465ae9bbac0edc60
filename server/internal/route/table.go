package route

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// Table maps patterns to handlers. The zero value is empty and ready. Find is
// safe from many goroutines, each with its own Match, but not during an Add.
type Table[H any] struct {
	anyHost node[H]
	hosts   index[H]
	methods []string // sorted: every method that a pattern names or implies
	judge   http.ServeMux
}

// Add registers h for pattern. If the pattern is invalid or conflicts with an
// earlier one, the error names them and the table is unchanged.
func (t *Table[H]) Add(pattern string, h H) error {
	r := &route[H]{parsePattern(pattern), h}
	if err := r.register(&t.judge); err != nil {
		return err
	}
	root := &t.anyHost
	if r.host != "" {
		root = t.hosts.add(r.host, new(node[H]))
	}
	root.insert(r)
	t.noteMethod(r.method)
	if r.method == http.MethodGet {
		t.noteMethod(http.MethodHead)
	}
	return nil
}

func (t *Table[H]) noteMethod(method string) {
	if i, known := slices.BinarySearch(t.methods, method); !known && method != "" {
		t.methods = slices.Insert(t.methods, i, method)
	}
}

// Find routes a request and fills in m. It keeps none of the bytes it is given.
func (t *Table[H]) Find(m *Match[H], method, host, escapedPath []byte) Outcome {
	root := &t.anyHost
	if t.hosts.count > 0 {
		root = t.rootFor(m, method, host)
	}
	// Nothing is more specific than a literal path.
	if n := root.whole.get(escapedPath); n != nil {
		if r := n.here.pick(method); r != nil {
			m.set(r)
			return Found
		}
	}
	return t.resolve(m, root, method, escapedPath)
}

// rootFor returns the tree of host's patterns, or else of those for any host.
func (t *Table[H]) rootFor(m *Match[H], method, host []byte) *node[H] {
	m.scratch = appendLower(m.scratch[:0], host)
	if string(method) == http.MethodConnect { // whose port ServeMux keeps
		if hosted := t.hosts.get(m.scratch); hosted != nil {
			return hosted
		}
	}
	return cmp.Or(t.hosts.get(stripPort(m.scratch)), &t.anyHost)
}

// resolve is Find for everything but a literal path.
func (t *Table[H]) resolve(m *Match[H], root *node[H], method, path []byte) Outcome {
	// As in ServeMux, a CONNECT is not redirected to a clean path.
	connect := string(method) == http.MethodConnect
	dirty := false
	switch {
	case len(path) == 0:
		if !connect {
			path = []byte("/")
		}
	case path[0] != '/':
		m.clear()
		return NotFound
	case !connect && !isClean(path):
		path, dirty = []byte(clean(string(path))), true
	}

	q := query{method: method, scratch: &m.scratch, escaped: bytes.IndexByte(path, '%') >= 0}
	r, exact := t.search(root, &q, path)
	wantsSlash := false
	if !exact && len(path) > 0 && path[len(path)-1] != '/' {
		q.addSlash = true
		_, wantsSlash = t.search(root, &q, path)
	}
	if r != nil && !dirty && !wantsSlash {
		if connect && !isClean(path) || q.escaped && t.ambiguous(root, r, method, path, &m.scratch) {
			m.clear()
			return Ambiguous
		}
		m.set(r)
		return Found
	}

	m.clear()
	switch {
	case wantsSlash:
		m.Location = location(string(path) + "/")
		return Redirect
	case dirty:
		m.Location = location(string(path))
		return Redirect
	}
	m.Allow = t.allowed(root, q, path)
	if m.Allow != "" {
		return MethodNotAllowed
	}
	return NotFound
}

// search tries the host's own patterns before those for any host.
func (t *Table[H]) search(root *node[H], q *query, path []byte) (r *route[H], exact bool) {
	r, exact = root.search(q, path)
	if r == nil && root != &t.anyHost {
		r, exact = t.anyHost.search(q, path)
	}
	return r, exact && r != nil
}

// allowed lists the methods that patterns name for path, with or without a final slash.
func (t *Table[H]) allowed(root *node[H], q query, path []byte) string {
	named := func(n *node[H], addSlash bool) bool {
		q.addSlash = addSlash && !bytes.HasSuffix(path, []byte("/"))
		r, _ := n.search(&q, path)
		return r != nil && r.method != ""
	}
	var list []string
	for _, method := range t.methods {
		q.method = []byte(method)
		if named(root, false) || named(root, true) || named(&t.anyHost, false) || named(&t.anyHost, true) {
			list = append(list, method)
		}
	}
	return strings.Join(list, ", ")
}
