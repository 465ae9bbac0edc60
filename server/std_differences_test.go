package server_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// docs/nethttp.md lists these.
func TestDeliberateDifferencesFromNetHTTP(t *testing.T) {
	hijacked := func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, isTCP := conn.(*net.TCPConn)
		_, halfCloses := conn.(interface{ CloseWrite() error })
		stdNote(r, isTCP, halfCloses, buffered.Reader.Buffered())
	}
	undated, hello := stdSet("Date"), stdSay("hello")
	post := func(fields ...string) string { return httpHead("POST /", fields...) + httpChunk("") }
	differences := map[string]struct {
		stdScript
		reference, rota string // a line that only this server's outcome has
	}{
		"panic before output": {stdScript{handler: stdDo(hello, stdPanic), request: stdGet}, "no reply", "status 500"},
		"invalid status":      {stdScript{handler: stdStatus(42), request: stdGet}, "no reply", "status 500"},
		"always full duplex":  {stdScript{handler: stdDo(stdFlush, stdRead(3)), request: httpPost("/", "abc")}, "note read 0 http: invalid Read on closed Body", "note read 3 <nil>"},
		"status line": {
			stdScript{handler: stdDo(undated, stdStatus(799)), request: "GET / HTTP/1.0\r\n\r\n", raw: true},
			`raw "HTTP/1.0 799 status code 799\r\nContent-Length: 0\r\n\r\n"`, `raw "HTTP/1.1 799 \r\nContent-Length: 0\r\nConnection: close\r\n\r\n"`,
		},
		"1xx to HTTP/1.0":        {stdScript{handler: stdStatus(103), request: "GET / HTTP/1.0\r\n\r\n"}, "status 103", ""},
		"own Connection":         {stdScript{handler: stdSet("Connection", "keep-alive"), request: stdGet}, `Connection: ["keep-alive"]`, ""},
		"own coding":             {stdScript{handler: stdDo(stdSet("Transfer-Encoding", "identity"), hello), request: stdGet}, "closed", "chunked"},
		"length and chunks":      {stdScript{handler: stdDo(stdSet("Transfer-Encoding", "chunked"), stdSet("Content-Length", "5"), hello), request: stdGet}, "chunked", `Content-Length: ["5"]`},
		"excess after a body":    {stdScript{handler: stdDo(stdSet("Content-Length", "5"), hello, hello), request: stdGet}, "closed", "kept"},
		"control bytes":          {stdScript{handler: stdSet("A", "b\x00c"), request: stdGet}, "no reply", `A: ["b c"]`},
		"short ReadFrom":         {stdScript{handler: stdCopy(stdText(600)), request: stdGet}, "chunked", `Content-Length: ["600"]`},
		"cut HTTP/1.0 body":      {stdScript{handler: stdDo(hello, stdFlush, stdAbort), request: "GET / HTTP/1.0\r\n\r\n"}, "", "cut|no reply"},
		"MaxBytesReader":         {stdScript{handler: stdDo(stdLimit(1), stdReadAll), request: httpPost("/", "abc")}, "closed", "kept"},
		"continued, not read":    {stdScript{handler: stdRead(1), request: httpHead("POST /", stdExpect, httpLength(3)), later: "abc"}, "closed", "kept"},
		"unannounced close":      {stdScript{handler: stdFlush, request: httpHead("POST /", httpLength(1<<20))}, "says close", ""},
		"refused CONNECT":        {stdScript{handler: stdStatus(403), request: httpHead("CONNECT other:443")}, "kept", "closed"},
		"hijacked type":          {stdScript{handler: hijacked, request: stdGet + "a", raw: true}, "note true true 1", "note false true 0"},
		"101 without Hijack":     {stdScript{handler: stdDo(undated, stdStatus(101)), request: stdGet + stdProbe, raw: true}, "", `raw "HTTP/1.1 101 Switching Protocols\r\n\r\n"`},
		"long target":            {stdScript{handler: hello, request: httpHead("GET /" + stdText(17<<10))}, "status 200", "status 414"},
		"long field":             {stdScript{handler: hello, request: httpHead("GET /", "A: "+stdText(65<<10))}, "status 200", "status 431"},
		"many fields":            {stdScript{handler: hello, request: httpHead("GET /", slices.Repeat([]string{"A: b"}, 129)...)}, "status 200", "status 431"},
		"fragment":               {stdScript{handler: hello, request: httpHead("GET /a#b")}, "status 200", "status 400"},
		"other scheme":           {stdScript{handler: hello, request: httpHead("GET ftp://a/")}, "status 200", "status 400"},
		"user in the target":     {stdScript{handler: hello, request: httpHead("GET http://me@a/")}, "status 200", "status 400"},
		"folded field":           {stdScript{handler: hello, request: httpHead("GET /", "A: b", " c")}, "status 200", "status 400"},
		"mixed line endings":     {stdScript{handler: hello, request: "GET / HTTP/1.1\r\nHost: a\n\r\n"}, "status 200", "status 400"},
		"port that is no number": {stdScript{handler: hello, request: "GET / HTTP/1.1\r\nHost: a:b\r\n\r\n"}, "status 200", "status 400"},
		"two framings":           {stdScript{handler: hello, request: post(httpChunked, httpLength(5))}, "status 200", "status 400"},
		"HTTP/1.0 in chunks":     {stdScript{handler: hello, request: "POST / HTTP/1.0\r\n" + httpChunked + "\r\n\r\n"}, "status 200", "status 400"},
	}
	stdEachPair(t, func(p *stdPair) {
		for name, d := range differences {
			reference, rota := p.play(d.stdScript)
			if !reference.without(rota).hasOneOf(d.reference) || !rota.without(reference).hasOneOf(d.rota) {
				p.Errorf("%s: only net/http has\n%vand only Rota\n%v", name, reference.without(rota), rota.without(reference))
			}
		}
	})
}

func (o stdOutcome) hasOneOf(lines string) bool {
	return lines == "" || slices.ContainsFunc(strings.Split(lines, "|"), func(line string) bool { return slices.Contains(o, line) })
}

func TestRequestsThatNeitherServerGivesAHandlerGetTheSameStatus(t *testing.T) {
	stdEachPair(t, func(p *stdPair) {
		for request, status := range map[string]int{
			httpHead("OPTIONS *"):                            200,
			httpHead("GET /%zz"):                             400,
			httpHead("GET http://%41/"):                      400,
			"GET / HTTP/1.1\r\n\r\n":                         400,
			httpHead("GET /", "Host: second"):                400,
			httpHead("POST /", httpLength(1), httpLength(2)): 400,
			httpHead("POST /", httpChunked, "Trailer: content-length") + httpChunk(""): 400,
			httpHead("GET /", "Expect: more"):                                          417,
			httpHead("POST /", "Transfer-Encoding: gzip, chunked"):                     501,
		} {
			reference, rota := p.play(stdScript{handler: stdStatus(299), request: request})
			if want := fmt.Sprint("status ", status); reference[0] != want || rota[0] != want {
				p.Errorf("%q: net/http gave %s and Rota %s, want %d", request, reference[0], rota[0], status)
			}
		}
	})
}

func TestHeadsThatProxiesReadDifferentlyAreRefusedWithTheCause(t *testing.T) {
	const mixed, both = "mixed CRLF and LF", "both Transfer-Encoding and Content-Length"
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		for request, cause := range map[string]string{
			"GET / HTTP/1.1\r\nHost: a\n\r\n":              mixed,
			"GET / HTTP/1.1\r\nHost: a\r\n\n":              mixed,
			"GET / HTTP/1.1\nHost: a\r\n\r\n":              mixed,
			"GET / HTTP/1.1\nHost: a\n\r\n":                mixed,
			httpHead("POST /", httpChunked, httpLength(5)): both,
			httpHead("POST /", httpLength(0), httpChunked): both,
		} {
			if got := s.dial(request).wantLast(400).text; !strings.Contains(got, cause) {
				s.Errorf("%q: got %q, want %q in it", request, got, cause)
			}
		}
	})
}

func TestConnectIsAnsweredWithoutFramingIfHijackSendsItsHead(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := httpStart(r, server.Config{}, "127.0.0.1:0", server.FromHTTP(stdDo(stdStatus(200), stdHijack(5))))
		c := s.dial(httpHead("CONNECT other:443") + "early")
		s.equal("head", c.rawHead(), "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
		s.equal("rest", c.rest(), "early")
	})
}
