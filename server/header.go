package server

import (
	"iter"
	"slices"
)

// Header is the fields of a response, in the order they were added. Names match
// in any letter case. No text can add a field: control characters in a value are
// sent as spaces, and a name that is not a token fails the response.
//
// That of a [Response] lasts as long as the response does, and any goroutine may use it.
type Header struct {
	of  section   // zero unless it is a response's
	own fieldList // the fields of one that is not
}

// section names a response's header or its trailer.
type section struct {
	handle  *handle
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
	_ = h.of.edit((*fieldList).Set, name, value) // a mistake is logged
}

// Add adds a field, beside any others of that name.
func (h *Header) Add(name, value string) {
	if h.of.handle == nil {
		h.own.Add(name, value)
		return
	}
	_ = h.of.edit((*fieldList).Add, name, value) // a mistake is logged
}

// Del removes every field of that name.
func (h *Header) Del(name string) {
	if h.of.handle == nil {
		h.own.Del(name)
		return
	}
	_ = h.of.edit(func(l *fieldList, name, _ string) { l.Del(name) }, name, "") // a mistake is logged
}

// All yields each name and value.
func (h *Header) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		fields := h.own.fields
		if h.of.handle != nil { // a copy, as the loop's body may outlast the request
			fields = ask(h.of.handle, nil, func(r *request) []field { return slices.Clone(h.of.in(r).fields) })
		}
		for _, f := range fields {
			if !yield(f.name, f.value) {
				return
			}
		}
	}
}

func (s section) in(r *request) *fieldList {
	if s.trailer {
		return &r.response.trailer
	}
	return &r.response.header
}

func (s section) get(name string) string {
	if !s.handle.onLoop() {
		return ask(s.handle, "", func(r *request) string { return s.in(r).Get(name) })
	}
	r, err := s.handle.live()
	if err != nil {
		return ""
	}
	return s.in(r).Get(name)
}

func (s section) edit(change func(l *fieldList, name, value string), name, value string) error {
	if !s.handle.onLoop() {
		return s.handle.editLater(func() { _ = s.edit(change, name, value) }) // a mistake is logged
	}
	r, err := s.handle.inHandler()
	if err == nil {
		change(s.in(r), name, value)
	}
	return err
}
