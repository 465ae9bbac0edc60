package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// ReadJSON awaits the whole body, as BorrowBody does, and decodes it into v. Bad
// JSON gives a [*StatusError] of 400 that says where it is wrong. As package json
// requires, an UnmarshalJSON method must copy the bytes that it keeps.
func (r *Request) ReadJSON(v any) error {
	data, err := r.BorrowBody()
	if err != nil {
		return err
	}
	return explainJSON(json.Unmarshal(data, v))
}

// ReadStrictJSON is ReadJSON that also refuses a field which v does not have.
func (r *Request) ReadStrictJSON(v any) error {
	data, err := r.BorrowBody()
	if err != nil {
		return err
	}
	if !json.Valid(data) { // a decoder would let more follow the value, and not say where one ends early
		return explainJSON(json.Unmarshal(data, v))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return explainJSON(decoder.Decode(v))
}

func explainJSON(err error) error {
	if _, misuse := errors.AsType[*json.InvalidUnmarshalError](err); misuse || err == nil {
		return err
	}
	// Other errors name Go types, which are not the client's business.
	problem := "a value is not valid"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		problem = fmt.Sprintf("%v at byte %d", syntax, syntax.Offset)
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		problem = fmt.Sprintf("unexpected %s for field %q", mismatch.Value, mismatch.Field)
	} else if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok { // it has no type of its own
		problem = "unknown field " + name
	}
	return &StatusError{Status: http.StatusBadRequest, Message: "bad JSON: " + problem, Err: err}
}
