package http1

import (
	"bufio"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/property"
)

// FuzzRequest looks for input whose meaning depends on how it is cut, and for input that could smuggle
// a request between this package and net/http: both accept it, but end it in different places.
func FuzzRequest(f *testing.F) {
	for _, input := range samples() {
		f.Add(input+"hello"+plaintext, uint64(1))
	}
	for body := range chunked {
		f.Add(post+"Transfer-Encoding: chunked\r\n\r\n"+body+plaintext, uint64(1))
	}
	f.Fuzz(func(t *testing.T, input string, cuts uint64) {
		lim := Limits{RequestLine: 256, HeaderBytes: 512, HeaderCount: 16}
		h := parseBothWays(t, input, lim)
		step := property.Steps(cuts)
		if cut := parse(input, lim, step); !reflect.DeepEqual(cut, h) {
			t.Fatalf("cut:   %+v\nwhole: %+v", cut, h)
		}
		rest := input[h.n:]
		if cut, uncut := decode(rest, lim, step), decode(rest, lim, whole); !reflect.DeepEqual(cut, uncut) {
			t.Fatalf("as chunks\ncut:   %+v\nwhole: %+v", cut, uncut)
		}
		if h.n == 0 || h.length > int64(len(rest)) {
			return
		}
		var body decoded
		if h.length >= 0 {
			body = decoded{body: rest[:h.length], n: int(h.length)}
		} else if body = decode(rest, lim, whole); body.n == 0 {
			return
		}

		r := bufio.NewReader(strings.NewReader(input))
		req, err := http.ReadRequest(r)
		if err != nil {
			return
		}
		theirBody, err := io.ReadAll(req.Body)
		if err != nil {
			return
		}
		theirRest, _ := io.ReadAll(r)
		if string(theirBody) != body.body || string(theirRest) != rest[body.n:] {
			t.Fatalf("body %q then %q, but net/http has %q then %q", body.body, rest[body.n:], theirBody, theirRest)
		}
		if req.Method != h.method || req.RequestURI != h.target {
			t.Fatalf("%q %q, but net/http has %q %q", h.method, h.target, req.Method, req.RequestURI)
		}
	})
}
