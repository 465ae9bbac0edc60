package bench

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/bench/internal/h2client"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
)

// checkHeader returns a copy with canonical names. Its errors quote no value, which may be a secret.
func checkHeader(given http.Header) (http.Header, error) {
	header := http.Header{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		name := strings.TrimSpace(key)
		if !http1.ValidName(name) {
			return nil, fmt.Errorf("%q is not a header's name", key)
		}
		for _, value := range given[key] {
			value = strings.TrimSpace(value)
			if http1.CleanValue(value) != value {
				return nil, fmt.Errorf("the %s header has a line break or a control character", name)
			}
			header.Add(name, value)
		}
	}
	return header, nil
}

func newRequest(t target, method string, header http.Header, body []byte) (*http.Request, error) {
	r := &http.Request{Method: method, URL: t.url, Host: cmp.Or(header.Get("Host"), t.url.Host), Header: header.Clone()}
	switch parsed, err := url.Parse("//" + header.Get("Host")); {
	case !http1.ValidName(method):
		return nil, fmt.Errorf("%q is not an HTTP method", method)
	case method == http.MethodConnect:
		return nil, errors.New("CONNECT opens a tunnel, and has no reply to time")
	case err != nil || parsed.Host != header.Get("Host"):
		return nil, errors.New("the Host header must be a host, or host:port")
	}
	if header["User-Agent"] == nil {
		r.Header.Set("User-Agent", "") // or net/http would name itself
	}
	if user := t.url.User; user != nil && header["Authorization"] == nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	return r, setBody(r, body)
}

func setBody(r *http.Request, body []byte) error {
	if len(body) > 0 {
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	switch length, coding := r.Header.Get("Content-Length"), r.Header.Get("Transfer-Encoding"); {
	case length != "" && length != strconv.Itoa(len(body)):
		return fmt.Errorf("the Content-Length header does not match the body, which has %d bytes: leave it out", len(body))
	case strings.EqualFold(coding, "chunked"):
		r.TransferEncoding = []string{"chunked"}
	case coding != "":
		return errors.New("the Transfer-Encoding header can only be chunked")
	}
	return nil
}

func wireForm(r *http.Request) ([]byte, error) {
	var wire bytes.Buffer
	err := r.Write(&wire)
	return wire.Bytes(), err
}

// streamForm is wireForm for HTTP/2.
func streamForm(r *http.Request, body []byte) (*h2client.Request, error) {
	stream := &h2client.Request{Body: body, Bodiless: r.Method == http.MethodHead}
	add := func(name, value string) { stream.Fields = append(stream.Fields, http2.Field{Name: name, Value: value}) }
	add(":method", r.Method)
	add(":scheme", r.URL.Scheme)
	add(":authority", r.Host)
	add(":path", r.URL.RequestURI())
	for _, key := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[key] {
			switch name := strings.ToLower(key); {
			case http2.IsConnectionField(name) || name == "te" && value != "trailers":
				return nil, fmt.Errorf("HTTP/2 does not allow the %s header: leave it out", key)
			case name == "host", name == "content-length", name == "user-agent" && value == "":
			default:
				add(name, value)
			}
		}
	}
	if len(body) > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		add("content-length", strconv.Itoa(len(body)))
	}
	return stream, nil
}
