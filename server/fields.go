package server

import (
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/rota/rota/internal/wire/http1"
)

// fieldList is the fields behind a [Header].
type fieldList struct {
	fields []field
	err    error
}

type field struct{ name, value string }

// Get returns the first value of the named field, or "".
func (h *fieldList) Get(name string) string {
	for _, f := range h.fields {
		if f.is(name) {
			return f.value
		}
	}
	return ""
}

// Set replaces every field of that name.
func (h *fieldList) Set(name, value string) {
	h.Del(name)
	h.Add(name, value)
}

// Add adds a field, beside any others of that name.
func (h *fieldList) Add(name, value string) {
	if name = strings.Trim(name, " "); !http1.ValidName(name) {
		h.err = fmt.Errorf("server: %q is not a valid header name", name)
		return
	}
	h.fields = append(h.fields, field{name: name, value: value})
}

// Del removes every field of that name.
func (h *fieldList) Del(name string) {
	name = strings.Trim(name, " ")
	h.fields = slices.DeleteFunc(h.fields, func(f field) bool { return f.is(name) })
}

func (h *fieldList) std() http.Header {
	all := make(http.Header)
	for _, f := range h.fields {
		all.Add(f.name, f.value)
	}
	return all
}

func (h *fieldList) reset() {
	if len(h.fields) > 0 {
		clear(h.fields)
		h.fields = h.fields[:0]
	}
	h.err = nil
}

func (f field) is(name string) bool {
	return len(f.name) == len(name) && strings.EqualFold(f.name, name)
}

// tokens yields the items of a field's comma-separated value.
func tokens(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

func hasToken(list, token string) bool {
	for item := range tokens(list) {
		if strings.EqualFold(item, token) {
			return true
		}
	}
	return false
}
