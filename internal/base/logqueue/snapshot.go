package logqueue

// This file copies what a line refers to, since its owner may change it before the line is written.

import (
	"bytes"
	"context"
	"encoding"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
)

// attrSize is that of a [slog.Attr] itself.
const attrSize = 40

// ScopeKey is the context key of a [Scope].
type ScopeKey struct{}

// Scope is a context value with attributes that handlers read, and that may change after a line was logged.
type Scope interface {
	// Snapshot returns ctx with a scope in its place whose attributes have passed through copyAttrs.
	Snapshot(ctx context.Context, copyAttrs func([]slog.Attr) []slog.Attr) context.Context
}

// format is how a handler shows values. Each way reads fields that the other does not, so only one is used if that is enough.
type format uint8

const (
	unknownFormat format = iota
	textFormat
	jsonFormat
)

func formatOf(h slog.Handler) format {
	switch h := h.(type) {
	case *slog.TextHandler, *builtin:
		return textFormat
	case *slog.JSONHandler:
		return jsonFormat
	case wrapper:
		return formatOf(h.Unwrap())
	default:
		return unknownFormat
	}
}

// snapshot makes copies that any goroutine may read, and adds up about how many bytes they hold.
type snapshot struct {
	format format
	size   int
}

// context drops the cancellation, as a request has usually ended before its line is written.
func (s *snapshot) context(ctx context.Context) context.Context {
	if ctx == nil {
		return context.Background()
	}
	if scope, ok := ctx.Value(ScopeKey{}).(Scope); ok {
		ofScope := snapshot{format: s.format} // apart, so that only such lines allocate one
		ctx = scope.Snapshot(ctx, ofScope.attrs)
		s.size += ofScope.size
	}
	if ctx.Done() == nil {
		return ctx
	}
	return context.WithoutCancel(ctx)
}

func (s *snapshot) record(record slog.Record) slog.Record {
	var room [16]slog.Attr
	attrs := room[:0]
	record.Attrs(func(attr slog.Attr) bool {
		attrs = append(attrs, s.attr(attr))
		return true
	})
	s.size += len(record.Message)
	copied := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	copied.AddAttrs(attrs...)
	return copied
}

func (s *snapshot) attrs(attrs []slog.Attr) []slog.Attr {
	attrs = slices.Clone(attrs)
	for i := range attrs {
		attrs[i] = s.attr(attrs[i])
	}
	return attrs
}

func (s *snapshot) attr(attr slog.Attr) slog.Attr {
	s.size += attrSize + len(attr.Key)
	if attr.Value.Kind() == slog.KindLogValuer {
		attr.Value = attr.Value.Resolve()
	}
	switch attr.Value.Kind() {
	case slog.KindString:
		s.size += len(attr.Value.String())
	case slog.KindGroup:
		attr.Value = slog.GroupValue(s.attrs(attr.Value.Group())...)
	case slog.KindAny:
		attr.Value = slog.AnyValue(s.value(attr.Value.Any()))
	default:
	}
	return attr
}

func (s *snapshot) value(value any) any {
	switch v := value.(type) {
	case nil:
		return nil
	case []byte:
		s.size += len(v)
		return bytes.Clone(v)
	case *slog.Source: // which slog's handlers treat specially
		if v != nil {
			return new(*v)
		}
	}
	if selfContained(reflect.ValueOf(value), &s.size) {
		return value
	}
	r := s.render(value)
	s.size += len(r.text) + len(r.json)
	if err, ok := value.(error); ok {
		message := contain(err.Error)
		s.size += len(message)
		return &renderedError{r, message, err}
	}
	return &r
}

func (s *snapshot) render(value any) rendered {
	switch s.format {
	case textFormat:
		text := textOf(value)
		return rendered{text, jsonOf(text)}
	case jsonFormat:
		encoded := jsonOf(value)
		return rendered{encoded, encoded}
	default:
		return rendered{textOf(value), jsonOf(value)}
	}
}

// selfContained reports whether v refers to nothing that can change.
func selfContained(v reflect.Value, size *int) bool {
	switch v.Kind() {
	case reflect.String:
		*size += v.Len()
	case reflect.Struct:
		for i := range v.NumField() {
			if !selfContained(v.Field(i), size) {
				return false
			}
		}
	case reflect.Array:
		for i := range v.Len() {
			if !selfContained(v.Index(i), size) {
				return false
			}
		}
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return v.IsNil()
	default:
		*size += int(v.Type().Size())
	}
	return true
}

// rendered is a value as slog's text and JSON handlers would have shown it.
type rendered struct{ text, json string }

func (r *rendered) String() string               { return r.text }
func (r *rendered) MarshalText() ([]byte, error) { return []byte(r.text), nil }
func (r *rendered) MarshalJSON() ([]byte, error) { return []byte(r.json), nil }

// renderedError still matches the original, for a handler that uses errors.Is or errors.As.
type renderedError struct {
	rendered
	message  string
	original error
}

func (e *renderedError) Error() string { return e.message }
func (e *renderedError) Unwrap() error { return e.original }

func textOf(value any) string {
	return contain(func() string {
		if marshaler, ok := value.(encoding.TextMarshaler); ok {
			text, err := marshaler.MarshalText()
			if err != nil {
				return fmt.Sprint("!ERROR:", err)
			}
			return string(text)
		}
		if v := reflect.ValueOf(value); v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
			return string(v.Bytes())
		}
		return fmt.Sprintf("%+v", value)
	})
}

func jsonOf(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	problem := contain(func() string {
		_, marshals := value.(json.Marshaler)
		if err, ok := value.(error); ok && !marshals {
			value = err.Error()
		}
		if err := encoder.Encode(value); err != nil {
			return fmt.Sprint("!ERROR:", err)
		}
		return ""
	})
	if problem != "" {
		_ = encoder.Encode(problem) // a string always can be
	}
	return string(bytes.TrimSpace(out.Bytes()))
}

// contain returns a panic in a value's own method as text, as slog's handlers do.
func contain(render func() string) (text string) {
	defer func() {
		if v := recover(); v != nil {
			text = fmt.Sprint("!PANIC: ", v)
		}
	}()
	return render()
}
