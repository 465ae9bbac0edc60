package http1

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/property"
)

// readResponse describes the first final response of in, which is followed by the connection's end.
func readResponse(in []byte, step func() int) (_ string, fields http.Header, err error) {
	var r ResponseReader
	var body []byte
	for len(in) > 0 && !r.Done() {
		piece := bytes.Clone(in[:min(step(), len(in))])
		part, data, n, err := r.Next(piece, &Limits{HeaderBytes: 300, HeaderCount: 8})
		switch in = in[n:]; {
		case err != nil:
			return "", nil, err
		case part == Head:
			fields = http.Header{}
			for _, f := range r.Fields {
				fields.Add(string(f.Name.Of(data)), string(f.Value.Of(data)))
			}
		case part == Body:
			body = append(body, data...)
		}
		clear(piece) // it was only lent
	}
	if !r.Done() && !r.EndsWithConnection() {
		return "", nil, io.ErrUnexpectedEOF
	}
	return fmt.Sprintf("%d %q, %d left", r.Status, body, len(in)), fields, nil
}

const ok11 = "HTTP/1.1 200 OK\r\n"

var responses = map[string]string{
	ok11 + "Content-Length: 2\r\n\r\nhi!":                                                `200 "hi", 1 left`,
	"HTTP/1.0 200 OK\r\n\r\nto the end":                                                  `200 "to the end", 0 left`,
	"\r\nHTTP/1.1 404\nContent-Length : 2\nX: a\n\tb\n\nhi":                              `404 "hi", 0 left`,
	"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 \r\nLink: a\r\n\r\nHTTP/1.1 204 \r\n\r\n": `204 "", 0 left`,
	"HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n":                             `304 "", 0 left`,
	"HTTP/1.1 101 Switching\r\n\r\nearly":                                                `101 "", 5 left`,
	ok11 + "Transfer-Encoding: Chunked\r\n\r\n0002  \r\nhi\r\n0\r\nSum: 1\r\n\r\n":       `200 "hi", 0 left`,
	ok11 + "Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n":            `200 "", 0 left`,
	ok11 + "Content-Length: 1\r\nContent-Length: 1\r\n\r\na":                             `200 "a", 0 left`,

	"SSH-2.0":                                             "status line",
	"HTTP/1.1 20 OK\r\n\r\n":                              "status line",
	strings.Repeat("\r\n", 9):                             "status line",
	ok11 + "no colon\r\n\r\n":                             "no valid name",
	ok11 + "X: a\x00b\r\n\r\n":                            "control byte",
	ok11 + "X: a\rb\r\n\r\n":                              "control byte",
	ok11 + "X: " + strings.Repeat("x", 300):               "too large",
	ok11 + strings.Repeat("X: a\r\n", 9) + "\r\n":         "too many fields",
	ok11 + "Content-Length: 1\r\nContent-Length: 2\n\n":   "Content-Length",
	ok11 + "Content-Length: -1\r\n\r\n":                   "Content-Length",
	ok11 + "Transfer-Encoding: gzip, chunked\r\n\r\n":     "other than chunked",
	"HTTP/1.0 200 OK\nTransfer-Encoding: chunked\n\n":     "HTTP/1.0",
	ok11 + "Transfer-Encoding: chunked\r\n\r\nz\r\n":      "chunk size",
	ok11 + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n": "unexpected EOF",
	ok11 + "Content-Length: 3\r\n\r\nhi":                  "unexpected EOF",
}

func TestResponsesAreReadOrTheirFaultIsNamed(t *testing.T) {
	for in, want := range responses {
		got, _, err := readResponse([]byte(in), func() int { return len(in) })
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", in, got, want)
		}
	}
}

func TestResponseSaysWhetherItsConnectionCanBeUsedAgain(t *testing.T) {
	for head, want := range map[string]string{
		ok11 + "Content-Length: 0":                                     "false 0s",
		ok11 + "Content-Length: 0\r\nKeep-Alive: max=9, timeout=5":     "false 5s",
		ok11 + "Content-Length: 0\r\nConnection: x, Close":             "true 0s",
		ok11 + "Content-Length: 1\r\nTransfer-Encoding: chunked":       "true 0s",
		ok11 + "X: no length":                                          "true 0s",
		"HTTP/1.0 200 \r\nContent-Length: 0":                           "true 0s",
		"HTTP/1.0 200 \r\nContent-Length: 0\r\nConnection: Keep-Alive": "false 0s",
	} {
		var r ResponseReader
		_, _, _, err := r.Next([]byte(head+"\r\n\r\n"), &Limits{HeaderBytes: 300, HeaderCount: 8})
		if got := fmt.Sprint(r.Close, r.KeepAlive); got != want || err != nil {
			t.Errorf("%q gave %s, %v", head, got, err)
		}
	}
}

func readAsNetHTTP(in []byte) (string, http.Header, error) {
	source := bytes.NewReader(in)
	buffered := bufio.NewReader(source)
	response, err := http.ReadResponse(buffered, nil) //nolint:bodyclose // it holds nothing
	for err == nil && response.StatusCode < 200 && response.StatusCode != http.StatusSwitchingProtocols {
		response, err = http.ReadResponse(buffered, nil) //nolint:bodyclose // likewise
	}
	if err != nil {
		return "", nil, err
	}
	body, err := io.ReadAll(response.Body)
	for name := range response.Header {
		if strings.Contains(name, " ") {
			err = errors.New("net/http keeps the space before a colon, and so ignores the field")
		}
	}
	return fmt.Sprintf("%d %q, %d left", response.StatusCode, body, source.Len()+buffered.Buffered()), response.Header, err
}

// Each accepts some things that the other does not. What both accept, they must read alike.
func FuzzResponseAgreesWithNetHTTP(f *testing.F) {
	for in := range responses {
		f.Add([]byte(in), uint64(len(in)))
	}
	f.Fuzz(func(t *testing.T, in []byte, seed uint64) {
		got, fields, err := readResponse(in, func() int { return len(in) })
		if stepped, _, stepErr := readResponse(in, property.Steps(seed)); stepped != got || fmt.Sprint(stepErr) != fmt.Sprint(err) {
			t.Fatalf("at once: %s, %v; in steps: %s, %v", got, err, stepped, stepErr)
		}
		want, wantFields, stdErr := readAsNetHTTP(in)
		if err != nil || stdErr != nil {
			return
		}
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		for name, values := range wantFields {
			words := func(values []string) string { return fmt.Sprint(strings.Fields(strings.Join(values, " "))) } // folding leaves more spaces
			if name != "Content-Length" && name != "Cache-Control" && words(fields[name]) != words(values) {
				t.Fatalf("%s is %q, want %q", name, fields[name], values)
			}
		}
	})
}
