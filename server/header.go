package server

import (
	"iter"
	"slices"

	"github.com/rota/rota/server/internal/exchange"
)

// Header is the fields of a response, in the order they were added. Names match
// in any letter case. No text can add a field: control characters in a value are
// sent as spaces, and a name that is not a token fails the response.
//
// That of a [Response] lasts as long as the response does, and any goroutine may use it.
type Header struct {
	of  section         // zero unless it is a response's
	own exchange.Fields // the fields of one that is not
}

// section names a response's header or its trailer.
type section struct {
	handle  *exchange.Handle
	trailer bool
}

// Get returns the first value of the named field, or "".
func (h *Header) Get(name string) string {
	if h.of.handle == nil {
		return h.own.Get(name)
	}
	return h.of.get(name)
}

// Set replaces every field of that name.
func (h *Header) Set(name, value string) {
	if h.of.handle == nil {
		h.own.Set(name, value)
		return
	}
	_ = h.of.edit((*exchange.Fields).Set, name, value) // a mistake is logged
}

// Add adds a field, beside any others of that name.
func (h *Header) Add(name, value string) {
	if h.of.handle == nil {
		h.own.Add(name, value)
		return
	}
	_ = h.of.edit((*exchange.Fields).Add, name, value) // a mistake is logged
}

// Del removes every field of that name.
func (h *Header) Del(name string) {
	if h.of.handle == nil {
		h.own.Del(name)
		return
	}
	_ = h.of.edit(func(l *exchange.Fields, name, _ string) { l.Del(name) }, name, "") // a mistake is logged
}

// All yields each name and value.
func (h *Header) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		fields := h.own.List
		if h.of.handle != nil { // a copy, as the loop's body may outlast the request
			fields = exchange.Query(h.of.handle, nil, func(r *exchange.Request) []exchange.Field { return slices.Clone(h.of.in(r).List) })
		}
		for _, f := range fields {
			if !yield(f.Name, f.Value) {
				return
			}
		}
	}
}

func (s section) in(r *exchange.Request) *exchange.Fields {
	if s.trailer {
		return &r.Response.Trailer
	}
	return &r.Response.Header
}

func (s section) get(name string) string {
	if !s.handle.OnLoop() {
		return exchange.Query(s.handle, "", func(r *exchange.Request) string { return s.in(r).Get(name) })
	}
	r, err := s.handle.Live()
	if err != nil {
		return ""
	}
	return s.in(r).Get(name)
}

func (s section) edit(change func(l *exchange.Fields, name, value string), name, value string) error {
	if !s.handle.OnLoop() {
		return s.handle.EditLater(func() { _ = s.edit(change, name, value) }) // a mistake is logged
	}
	r, err := s.handle.InHandler()
	if err == nil {
		change(s.in(r), name, value)
	}
	return err
}
