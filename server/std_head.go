package server

import (
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/wire/http1"
)

// stdHead is a response's head as it stood at WriteHeader.
type stdHead struct {
	status      int // 0 before WriteHeader
	fields      []field
	length      int64
	contentType string // what sniffing found
	// A key without values also counts: that is how a handler keeps a field out.
	undated, typed, framed bool
	precedesHijack         bool // Hijack is what sends it

	few [2]field // spares most responses an allocation
}

func (h *stdHead) capture(status int, header http.Header) {
	h.status, h.length, h.fields = status, unknownLength, stdFields(h.few[:0], header)
	for name, values := range header {
		switch name {
		case "Date":
			h.undated = true
		case "Content-Type":
			h.typed = true
		case "Content-Encoding":
			h.typed = h.typed || header.Get(name) != ""
		case "Transfer-Encoding":
			h.typed, h.framed = h.typed || header.Get(name) != "", h.framed || header.Get(name) != ""
		case "Content-Length":
			h.framed = true
			if n, err := strconv.ParseUint(header.Get(name), 10, 63); err == nil {
				h.length = int64(n)
			}
		default:
			h.framed = h.framed || name == "Trailer" && len(values) > 0 || strings.HasPrefix(name, http.TrailerPrefix)
		}
	}
	if status == http.StatusNotModified {
		h.fields = slices.DeleteFunc(h.fields, func(f field) bool { return f.name == "Content-Type" })
	}
}

// stdFields leaves out what net/http does, and sorts as it does.
func stdFields(fields []field, header http.Header) []field {
	for name, values := range header {
		if http1.ValidName(name) {
			for _, value := range values {
				fields = append(fields, field{name: name, value: textproto.TrimString(value)})
			}
		}
	}
	slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return fields
}

// seal settles what depends on the start of the body, which whole says is all of it.
func (h *stdHead) seal(start []byte, whole, isHead bool) {
	if !h.allowsBody() {
		return
	}
	if !h.typed && len(start) > 0 {
		h.contentType = http.DetectContentType(start)
	}
	if whole && !h.framed && (len(start) > 0 || !isHead) {
		h.length = int64(len(start))
	}
}

func (h *stdHead) allowsBody() bool { return statusAllowsBody(h.status) }

func (h *stdHead) get(name string) string { return (&fieldList{fields: h.fields}).Get(name) }

func (h *stdHead) closes() bool { return hasToken(h.get("Connection"), "close") }

func (h *stdHead) streamsEvents() bool {
	return strings.HasPrefix(strings.ToLower(h.get("Content-Type")), "text/event-stream")
}

// trailers returns the fields of header that were declared in the head, or that have the prefix.
func (h *stdHead) trailers(header http.Header) []field {
	var found http.Header
	add := func(name string, values []string) {
		if found == nil {
			found = http.Header{}
		}
		found[name] = append(found[name], values...)
	}
	for key, values := range header {
		if name, ok := strings.CutPrefix(key, http.TrailerPrefix); ok {
			add(name, values)
		}
	}
	for _, f := range h.fields {
		if f.name == "Trailer" {
			for name := range tokens(f.value) {
				if name = http.CanonicalHeaderKey(name); mayTrail(name) {
					add(name, header[name])
				}
			}
		}
	}
	if found == nil {
		return nil
	}
	return stdFields(nil, found)
}

// mayTrail is false for a field that a recipient needs before the body (RFC 9110, section 6.5.1).
func mayTrail(name string) bool {
	switch name {
	case "Content-Encoding", "Content-Length", "Content-Range", "Content-Type", "Trailer", "Transfer-Encoding",
		"Connection", "Host", "Keep-Alive", "Proxy-Connection", "Te",
		"Authorization", "Proxy-Authenticate", "Proxy-Authorization", "Realm", "Www-Authenticate",
		"Cache-Control", "Expect", "Max-Forwards", "Pragma", "Range":
		return false
	default:
		return !strings.HasPrefix(name, "If-")
	}
}
