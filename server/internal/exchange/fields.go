package exchange

import (
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
)

// Fields is the fields behind a server.Header.
type Fields struct {
	List []Field
	// Provisional has copies of those in List that belong to an upstream's response, while a
	// proxy's hook may still replace that response. Any other response is sent without them.
	Provisional []Field
	err         error
}

// Field is one line of a header or a trailer.
type Field http2.Field

// Get returns the first value of the named field, or "".
func (h *Fields) Get(name string) string {
	for _, f := range h.List {
		if f.Is(name) {
			return f.Value
		}
	}
	return ""
}

// Set replaces every field of that name.
func (h *Fields) Set(name, value string) {
	h.Del(name)
	h.Add(name, value)
}

// Add adds a field, beside any others of that name.
func (h *Fields) Add(name, value string) {
	name = strings.Trim(name, " ")
	if !http1.ValidName(name) {
		h.err = fmt.Errorf("server: %q is not a valid header name", name)
		return
	}
	h.List = append(h.List, Field{Name: name, Value: value})
}

// Del removes every field of that name.
func (h *Fields) Del(name string) {
	name = strings.Trim(name, " ")
	h.List = slices.DeleteFunc(h.List, func(f Field) bool { return f.Is(name) })
	h.Provisional = slices.DeleteFunc(h.Provisional, func(f Field) bool { return f.Is(name) })
}

// DropProvisional precedes a response other than the upstream's.
func (h *Fields) DropProvisional() {
	for _, f := range h.Provisional {
		if i := slices.Index(h.List, f); i >= 0 {
			h.List = slices.Delete(h.List, i, i+1)
		}
	}
	h.Provisional = nil
}

// HTTPHeader returns a copy in net/http's form.
func (h *Fields) HTTPHeader() http.Header {
	all := make(http.Header)
	for _, f := range h.List {
		all.Add(f.Name, f.Value)
	}
	return all
}

func (h *Fields) reset() {
	if len(h.List) > 0 {
		clear(h.List)
		h.List = h.List[:0]
	}
	h.Provisional, h.err = nil, nil
}

// Is reports whether f has this name, in any letter case.
func (f Field) Is(name string) bool {
	return len(f.Name) == len(name) && strings.EqualFold(f.Name, name)
}

// Tokens yields the items of a field's comma-separated value.
func Tokens(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// HasToken reports whether a comma-separated value has token, in any letter case.
func HasToken(list, token string) bool {
	for item := range Tokens(list) {
		if strings.EqualFold(item, token) {
			return true
		}
	}
	return false
}

var digestNames = []string{"Content-Digest", "Repr-Digest", "Digest", "Content-MD5"}

// IsDigest reports whether f is a digest of the body, or announces one as a trailer.
func (f Field) IsDigest() bool {
	return slices.ContainsFunc(digestNames, func(name string) bool {
		return f.Is(name) || f.Is("Trailer") && HasToken(f.Value, name)
	})
}

// CodingWeight returns the weight, from 0 to 1, that an Accept-Encoding field gives a coding, by its name or by "*".
func CodingWeight(accepted, coding string) (weight float64) {
	for item := range strings.SplitSeq(accepted, ",") {
		name, parameter, _ := strings.Cut(item, ";")
		name = strings.TrimSpace(name)
		named := strings.EqualFold(name, coding) || coding == "gzip" && strings.EqualFold(name, "x-gzip")
		if !named && name != "*" {
			continue
		}
		weight = 1
		if _, number, ok := strings.Cut(parameter, "="); ok {
			weight, _ = strconv.ParseFloat(strings.TrimSpace(number), 64) // a malformed one refuses
		}
		if named {
			break
		}
	}
	if weight > 0 { // which NaN is not
		return min(weight, 1)
	}
	return 0
}

// IsFraming reports whether f is one that only the transport may set.
func (f Field) IsFraming() bool {
	return f.Is("Content-Length") || f.Is("Transfer-Encoding") || f.Is("Connection")
}
