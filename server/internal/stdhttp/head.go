package stdhttp

import (
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/server/internal/exchange"
)

// responseHead is a response's head as it stood at WriteHeader.
type responseHead struct {
	status      int // 0 before WriteHeader
	fields      []exchange.Field
	length      int64
	contentType string // what sniffing found
	// A key without values also counts: that is how a handler keeps a field out.
	undated, typed, framed bool
	precedesHijack         bool // Hijack is what sends it

	few [2]exchange.Field // spares most responses an allocation
}

func (h *responseHead) capture(status int, header http.Header) {
	h.status, h.length, h.fields = status, exchange.UnknownLength, h.few[:0]
	for name, values := range header {
		h.fields = appendField(h.fields, name, values)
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
	sortFields(h.fields)
	if status == http.StatusNotModified {
		h.fields = slices.DeleteFunc(h.fields, func(f exchange.Field) bool { return f.Name == "Content-Type" })
	}
}

func sortedFields(fields []exchange.Field, header http.Header) []exchange.Field {
	for name, values := range header {
		fields = appendField(fields, name, values)
	}
	sortFields(fields)
	return fields
}

// appendField leaves out what net/http does.
func appendField(fields []exchange.Field, name string, values []string) []exchange.Field {
	if http1.ValidName(name) {
		for _, value := range values {
			fields = append(fields, exchange.Field{Name: name, Value: textproto.TrimString(value)})
		}
	}
	return fields
}

// sortFields sorts as net/http does.
func sortFields(fields []exchange.Field) {
	slices.SortStableFunc(fields, func(a, b exchange.Field) int { return strings.Compare(a.Name, b.Name) })
}

// seal settles what depends on the start of the body, which whole says is all of it.
func (h *responseHead) seal(start []byte, whole, isHead bool) {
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

func (h *responseHead) allowsBody() bool { return exchange.StatusAllowsBody(h.status) }

func (h *responseHead) get(name string) string { return (&exchange.Fields{List: h.fields}).Get(name) }

func (h *responseHead) closes() bool { return exchange.HasToken(h.get("Connection"), "close") }

func (h *responseHead) streamsEvents() bool {
	return http1.IsEventStream(h.get("Content-Type"))
}

// trailers returns the fields of header that were declared in the head, or that have the prefix.
func (h *responseHead) trailers(header http.Header) []exchange.Field {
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
		if f.Name == "Trailer" {
			for name := range exchange.Tokens(f.Value) {
				name = http.CanonicalHeaderKey(name)
				if mayTrail(name) {
					add(name, header[name])
				}
			}
		}
	}
	if found == nil {
		return nil
	}
	return sortedFields(nil, found)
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
