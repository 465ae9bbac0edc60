// Package jsonshape describes the JSON of a Go type, so that two releases of a program can tell whether they agree on it.
package jsonshape

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Of returns the shape of t. It does not depend on the names of types, the order of fields, pointers or the sizes of numbers.
func Of(t reflect.Type) string { return describe(t, nil) }

// describe is given the types that t is part of, since it may contain itself.
func describe(t reflect.Type, outer []reflect.Type) string {
	if slices.Contains(outer, t) {
		return "..."
	}
	outer = append(outer, t)
	switch methods := reflect.PointerTo(t); {
	case methods.Implements(reflect.TypeFor[json.Marshaler]()):
		return "any"
	case methods.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return "string"
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem(), outer)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "base64"
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return "[" + describe(t.Elem(), outer) + "]"
	case t.Kind() == reflect.Map:
		return "{*:" + describe(t.Elem(), outer) + "}"
	case t.Kind() == reflect.Struct:
		return "{" + strings.Join(slices.Sorted(slices.Values(fields(t, outer))), ",") + "}"
	case t.Kind() == reflect.Interface:
		return "any"
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	default:
		return t.Kind().String()
	}
}

func fields(t reflect.Type, outer []reflect.Type) (all []string) {
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case tag == "-":
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			if !slices.Contains(outer, inner) {
				all = append(all, fields(inner, append(outer, inner))...)
			}
		case field.IsExported():
			all = append(all, cmp.Or(name, field.Name)+":"+describe(field.Type, outer))
		}
	}
	return all
}
