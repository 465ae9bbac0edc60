// Package form decodes the bodies that HTML forms send. What is wrong with one is a *server.StatusError.
package form

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/server/internal/exchange"
)

const (
	urlEncoded    = "application/x-www-form-urlencoded"
	multipartForm = "multipart/form-data"
)

// Encoding is how a form's body is written.
type Encoding struct {
	boundary string // empty unless it is multipart
}

// EncodingOf is given a request's Content-Type and Content-Encoding.
func EncodingOf(contentType, contentEncoding string) (Encoding, error) {
	kind, parameters, _ := mime.ParseMediaType(contentType) // what is malformed is left out
	switch {
	case contentEncoding != "" && !strings.EqualFold(contentEncoding, "identity"):
		return Encoding{}, refuse(http.StatusUnsupportedMediaType, "a form cannot have a Content-Encoding")
	case kind == urlEncoded:
		return Encoding{}, nil
	case kind != multipartForm:
		return Encoding{}, refuse(http.StatusUnsupportedMediaType, "a form's Content-Type must be %s or %s", urlEncoded, multipartForm)
	case parameters["boundary"] == "":
		return Encoding{}, malformed("its Content-Type has no boundary")
	}
	return Encoding{parameters["boundary"]}, nil
}

// Decode returns the fields of a whole body, and refuses one that has a file.
func (e Encoding) Decode(body []byte) (url.Values, error) {
	if e.boundary == "" {
		values, err := url.ParseQuery(string(body))
		if err != nil {
			return nil, malformed("%v", err)
		}
		return values, nil
	}
	values, parts := url.Values{}, e.reader(bytes.NewReader(body), int64(len(body)))
	for {
		part, err := parts.Next()
		if errors.Is(err, ErrNoMoreParts) {
			return values, nil
		}
		if err != nil {
			return nil, err
		}
		if part.FileName != "" {
			return nil, UnwantedFile(part.Name)
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		values.Add(part.Name, string(value))
	}
}

// UnwantedFile is the error for a field that is a file, where only text can be taken.
func UnwantedFile(field string) error { return malformed("the field %.100q cannot be a file", field) }

// TooLarge is the error for something that has passed its limit.
func TooLarge(what string, limit int64) error {
	return refuse(http.StatusRequestEntityTooLarge, "%s is larger than %d bytes", what, limit)
}

func malformed(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "bad form: "+format, args...)
}

func refuse(status int, format string, args ...any) error {
	return exchange.AsError(&exchange.ErrorReply{Status: status, Message: fmt.Sprintf(format, args...)})
}
