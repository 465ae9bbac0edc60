package route

import (
	"bytes"
	"iter"
	"net/http"
	"net/url"
	"strings"
)

// Outcome says how to answer a request.
type Outcome uint8

// The outcomes of [Table.Find], and the fields of [Match] that each one sets.
const (
	Found            Outcome = iota // Handler, Pattern and Name
	NotFound                        // none
	MethodNotAllowed                // Allow
	Redirect                        // Location
	Ambiguous                       // none; the path would belong to another route if it were decoded or cleaned first
)

// Match receives the result of [Table.Find], which clears the fields that the
// outcome does not set. Reuse one to keep its buffer. The zero value is ready.
type Match[H any] struct {
	Handler H
	Pattern string
	// Allow is the value for the Allow field, such as "GET, HEAD".
	Allow string
	// Location is an escaped path with no query. It never starts with "//" or
	// "/\", so it cannot lead to another host.
	Location string

	// Name points to the pattern for good, so that it can be shared in one word.
	Name *string

	matched *pattern
	scratch []byte
}

func (m *Match[H]) set(r *route[H]) {
	m.Handler, m.Pattern, m.matched = r.handler, r.text, &r.pattern
	m.Name, m.Allow, m.Location = &r.text, "", ""
}

// Clone returns a copy with a buffer of its own.
func (m *Match[H]) Clone() Match[H] {
	clone := *m
	clone.scratch = nil
	return clone
}

func (m *Match[H]) clear() { *m = Match[H]{scratch: m.scratch} }

// Value returns the unescaped value of the named wildcard as a fresh string, or
// "" if there is none. escapedPath must hold the bytes that Find was given.
// Values are located here so that Find has none to record.
func (m *Match[H]) Value(name string, escapedPath []byte) string {
	if m.matched == nil {
		return ""
	}
	for _, s := range m.matched.segments {
		if name == "" || len(escapedPath) == 0 {
			break
		}
		value, rest := cutSegment(escapedPath)
		if s.kind == literal || s.text != name {
			escapedPath = rest
			continue
		}
		if s.kind == remainder {
			value = escapedPath[1:]
		}
		if bytes.IndexByte(value, '%') >= 0 {
			value = appendUnescaped(make([]byte, 0, 64), value)
		}
		return string(value)
	}
	return ""
}

// Remainder returns the end of escapedPath that the pattern's final slash or "{name...}" matched,
// from its slash. Under any other pattern, or none, it returns all of it.
func (m *Match[H]) Remainder(escapedPath []byte) []byte {
	if m.matched == nil {
		return escapedPath
	}
	rest := escapedPath
	for _, s := range m.matched.segments {
		if s.kind == remainder {
			return rest
		}
		if len(rest) > 0 {
			_, rest = cutSegment(rest)
		}
	}
	return escapedPath
}

// Wildcards yields the names of the matched pattern's wildcards.
func (m *Match[H]) Wildcards() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, s := range m.matched.segments {
			if s.kind != literal && s.text != "" && !yield(s.text) {
				return
			}
		}
	}
}

// SpellHost returns the request's host as a ServeMux needs it to match the same pattern.
// That tells upper case from lower, and for CONNECT takes the port for part of the name.
func (m *Match[H]) SpellHost(method, host string) string {
	switch spelled := m.matched.spelledHost; {
	case spelled == "":
		return host
	case method == http.MethodConnect:
		return spelled
	default:
		name := string(stripPort([]byte(host)))
		return strings.Replace(host, name, spelled, 1)
	}
}

// SpellLiterals returns the escapedPath that Find was given, without the needless escapes of the segments
// that the pattern spells out. A router that does not decode, such as chi, would not know "/%70ublic" for "/public".
func (m *Match[H]) SpellLiterals(escapedPath []byte) []byte {
	spelled, rest := make([]byte, 0, len(escapedPath)), escapedPath
	for _, s := range m.matched.segments {
		if s.kind == remainder || len(rest) == 0 {
			break
		}
		var segment []byte
		segment, rest = cutSegment(rest)
		if s.kind == literal && bytes.IndexByte(segment, '%') >= 0 && !strings.Contains(s.text, "/") {
			segment = []byte((&url.URL{Path: s.text}).EscapedPath())
		}
		spelled = append(append(spelled, '/'), segment...)
	}
	return append(spelled, rest...)
}
