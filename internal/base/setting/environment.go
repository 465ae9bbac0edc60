package setting

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// Lookup returns a variable's value without surrounding space or quotes, which env files often leave in.
func Lookup(name string) string {
	text := strings.TrimSpace(os.Getenv(name))
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1:last])
	}
	return text
}

// Read parses a variable, or returns fallback if it is unset or empty.
func Read[T any](name string, fallback T, parse func(string) (T, error)) (T, error) {
	text := Lookup(name)
	if text == "" {
		return fallback, nil
	}
	value, err := parse(text)
	if err != nil {
		return value, badValue(name, text, err)
	}
	return value, nil
}

// Switch reads a variable that is on or off.
func Switch(name string, fallback bool) (bool, error) { return Read(name, fallback, parseSwitch) }

func badValue(name, text string, err error) error { return fmt.Errorf("%s is %q: %w", name, text, err) }

// Environment records what the variables did to one Config.
type Environment struct {
	Problems // the values that could not be parsed

	// Overridden lists the variables that had no effect, because the program sets their fields.
	Overridden []string
	applied    []assignment
}

type assignment struct {
	variable
	text string
}

// FromEnvironment fills the zero fields of a config struct, and of the structs in it, from their variables.
func FromEnvironment[Config any](cfg *Config) *Environment {
	env := new(Environment)
	env.fillStruct(reflect.ValueOf(cfg).Elem(), "")
	return env
}

func (e *Environment) fillStruct(config reflect.Value, name string) {
	for field, value := range config.Fields() {
		if !field.IsExported() {
			continue
		}
		if value.Kind() == reflect.Struct {
			e.fillStruct(value, field.Name)
			continue
		}
		for _, v := range variables {
			if v.field == field.Name || v.field == name+"."+field.Name {
				e.fill(value, v)
			}
		}
	}
}

func (e *Environment) fill(field reflect.Value, v variable) {
	text := Lookup(v.name)
	if text == "" {
		return
	}
	if !isUnset(field) {
		e.Overridden = append(e.Overridden, v.name)
		return
	}
	if err := v.set(field, text); err != nil {
		e.Add(badValue(v.name, text, err))
		return
	}
	e.applied = append(e.applied, assignment{v, text})
}

func isUnset(field reflect.Value) bool {
	if field.Kind() == reflect.String {
		return strings.TrimSpace(field.String()) == ""
	}
	return field.IsZero()
}

func (v variable) set(field reflect.Value, text string) error {
	switch field.Kind() {
	case reflect.String:
		field.SetString(text)
	case reflect.Slice:
		items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		field.Set(reflect.ValueOf(items))
	case reflect.Bool:
		on, err := parseSwitch(text)
		if err != nil {
			return err
		}
		field.SetBool(on)
	default:
		n, err := v.parse(text)
		if err != nil {
			return err
		}
		if field.OverflowInt(n) {
			return errTooLarge
		}
		field.SetInt(n)
	}
	return nil
}

// Source returns the variable that set a field, or "" if none did.
func (e *Environment) Source(field string) string {
	for _, a := range e.applied {
		if a.field == field {
			return a.name
		}
	}
	return ""
}

// Explain adds to err the variables that set the fields that it blames. See [Blame].
func (e *Environment) Explain(err error) error {
	var causes []string
	for _, a := range e.applied {
		if errors.Is(err, blamed(a.field)) {
			causes = append(causes, fmt.Sprintf("%s is %q", a.name, a.text))
		}
	}
	if len(causes) == 0 {
		return err
	}
	return fmt.Errorf("%s: %w", strings.Join(causes, " and "), err)
}

// Blame marks err, which may be nil, as caused by the values of these fields. Its text stays the same.
func Blame(err error, fields ...string) error {
	if err == nil {
		return nil
	}
	return &fieldError{err, fields}
}

type fieldError struct {
	error
	fields []string
}

func (e *fieldError) Unwrap() error { return e.error }

func (e *fieldError) Is(target error) bool {
	field, ok := target.(blamed)
	return ok && slices.Contains(e.fields, string(field))
}

// blamed matches, in [errors.Is], the errors that blame the field of this name.
type blamed string

func (b blamed) Error() string { return string(b) }
