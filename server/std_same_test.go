package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

const stdExpect = "Expect: 100-continue"

var (
	stdGet         = httpHead("GET /")
	stdChunkedPost = httpHead("POST /", httpChunked) + httpChunk("abc") + httpChunk("de") + httpChunk("")
	stdUpgrade     = httpHead("GET /", "Connection: Upgrade", "Upgrade: echo")
)

func stdText(n int) string { return strings.Repeat("x", n) }

func stdWantSame(t *testing.T, scripts map[string]stdScript) {
	stdEachPair(t, func(p *stdPair) {
		for name, script := range scripts {
			reference, rota := p.play(script)
			if !slices.Equal(reference, rota) {
				p.Errorf("%s: only net/http has\n%vand only Rota\n%v", name, reference.without(rota), rota.without(reference))
			} else if !slices.Contains(rota, "context true true") {
				p.Errorf("%s: the handler did not run:\n%v", name, rota)
			}
			if err := p.checkHTTP2(script, reference); err != nil {
				p.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestHTTPHandlerSeesTheSameRequestAsUnderNetHTTP(t *testing.T) {
	scripts := map[string]stdScript{}
	for _, request := range []string{
		httpHead("GET /a/b.c?d=e&f"), httpHead("GET /?"), httpHead("GET /a??"), httpHead("GET //a//../b"), httpHead("PURGE /a;b,c:d"),
		httpHead("GET /a%2Fb%20c?%zz"), httpHead("GET /%41"), httpHead("GET /é[{|}]~*?é"), httpHead("GET /a+b@c"),
		httpHead("GET http://other:81/a%2fb?c"), httpHead("GET HTTPS://other"), httpHead("GET http://[::1]?a"),
		"GET / HTTP/1.1\r\nhOST: [::1]:80\r\n\r\n", "GET / HTTP/1.1\r\nHost:\r\n\r\n", "GET / HTTP/1.1\nHost: a\n\n",
		"GET / HTTP/1.0\r\n\r\n", "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "GET / HTTP/1.2\r\nHost: a\r\n\r\n",
		"POST / HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na",
		httpHead("GET /", "Connection: close"), httpHead("GET /", "Connection: a, Close"),
		httpHead("GET /", "x-a: 1", "X-B:", "X-A: \t2 , 3 ", "x_c: é", "Cookie: a=1", "Cookie: b=2"),
		httpHead("GET /", "Pragma: no-cache"), httpHead("GET /", "Pragma: no-cache", "Cache-Control: max-age=1"),
		httpHead("POST /"), httpPost("/", ""), httpPost("/", "abc"), httpPost("/", httpPayload()[:300<<10]),
		httpHead("POST /", httpLength(1), httpLength(1)) + "a", httpHead("POST /", "Content-Length: 01", "Trailer: A") + "a",
		httpHead("POST /", stdExpect, httpLength(0)),
		stdChunkedPost, httpHead("POST /", "Transfer-Encoding: Chunked", "Trailer:") + "1;a=b\r\na\r\n0\r\n\r\n",
		httpHead("POST /", httpChunked, "Trailer: sum, Absent", "Trailer: b") + "1\r\na\r\n0\r\nSum: 1\r\nsum: 2\r\nExtra: 3\r\n\r\n",
		httpHead("POST /", httpChunked) + "0\r\nUnannounced: 1\r\n\r\n",
	} {
		scripts[fmt.Sprintf("%.120q", request)] = stdScript{handler: stdDo(stdReadAll, stdSay("a")), request: request}
	}
	scripts["a malformed chunk"] = stdScript{handler: stdDo(stdReadAll, stdSay("a")), request: httpHead("POST /", httpChunked) + "1\r\na\r\nwrong\r\n", onlyHTTP1: true}
	scripts["CONNECT"] = stdScript{handler: stdHijack(1), request: httpHead("CONNECT other:443") + "a", raw: true}
	scripts["CONNECT to a path"] = stdScript{handler: stdHijack(1), request: httpHead("CONNECT /rpc") + "a", raw: true}
	stdWantSame(t, scripts)
}

func TestUnusualRequestsOfRealClientsAreServedAsUnderNetHTTP(t *testing.T) {
	scripts := map[string]stdScript{
		"empty CONNECT reply":   {handler: stdStatus(200), request: httpHead("CONNECT other:443")},
		"flushed CONNECT reply": {handler: stdDo(stdFlush, stdSay("a")), request: httpHead("CONNECT other:443")},
	}
	for _, request := range []string{
		"GET / HTTP/1.1\r\nHost: ::1:8080\r\n\r\n", "GET / HTTP/1.1\r\nHost: fe80::1%eth0:54321\r\n\r\n",
		httpHead("POST /", httpChunked) + "1   \r\na\r\n1\t\r\nb\r\n1;c=d \r\ne\r\n0 \r\n\r\n",
		httpHead("M-SEARCH *"), httpHead("NOTIFY *"),
		httpHead("CONNECT other:443"), httpHead("CONNECT /rpc"), "CONNECT other:443 HTTP/1.1\r\n\r\n",
	} {
		scripts[fmt.Sprintf("%q", request)] = stdScript{handler: stdDo(stdReadAll, stdSay("a")), request: request, onlyHTTP1: request == httpHead("CONNECT /rpc")}
	}
	stdWantSame(t, scripts)
}

func TestRandomTargetsAndFieldsAreSeenAsUnderNetHTTP(t *testing.T) {
	target := rapid.StringMatching(`(http://[a-c.]{1,3}(:8)?)?(/([a-b.]|[!"$&-/:->@\[-\x60{-~é]|%[0-9a-fA-F]{2}){0,4}){1,3}(\?[!"$-~]{0,5})?`)
	field := rapid.StringMatching(`([a-bA-B_.!-]{1,3}|[cC]ookie|pragma|Cache-control|Connection|Trailer|TE):[ \t]?(no-cache|close|[ -~é\t]{0,6})`)
	stdEachPair(t, func(p *stdPair) {
		property.Check(p.T, func(t *rapid.T) {
			request := httpHead("GET "+target.Draw(t, "target"), rapid.SliceOfN(field, 0, 6).Draw(t, "fields")...)
			script := stdScript{handler: stdSay("a"), request: request}
			reference, rota := p.play(script)
			if !slices.Equal(reference, rota) {
				t.Fatalf("only net/http has\n%vand only Rota\n%v", reference.without(rota), rota.without(reference))
			}
			if err := p.checkHTTP2(script, reference); err != nil {
				t.Fatal(err)
			}
		})
	})
}

func TestHTTPHandlerGivesTheSameResponseAsUnderNetHTTP(t *testing.T) {
	const length, kind = "Content-Length", "Content-Type"
	scripts := map[string]stdScript{}
	for name, h := range map[string]http.HandlerFunc{
		"nothing":              stdDo(),
		"empty write":          stdDo(stdWrite(""), stdStatus(404)),
		"unknown status":       stdDo(stdStatus(799), stdWrite("a")),
		"second status":        stdDo(stdStatus(201), stdStatus(202), stdStatus(103)),
		"204":                  stdDo(stdSet(length, "1"), stdSet(kind, "a/b"), stdStatus(204), stdWrite("a")),
		"304":                  stdDo(stdSet(length, "1"), stdSet(kind, "a/b"), stdSet("Etag", `"a"`), stdStatus(304), stdWrite("a"), stdFlush),
		"sniffed":              stdDo(stdWrite("<ht"), stdWrite("ml>")),
		"sniffed when long":    stdDo(stdWrite("<ht"), stdWrite("ml>"+stdText(5000))),
		"sniffed at a flush":   stdDo(stdWrite("<ht"), stdFlush, stdWrite("ml>")),
		"encoded":              stdDo(stdSet("Content-Encoding", "br"), stdWrite("<html>")),
		"empty type":           stdDo(stdSet(kind, ""), stdWrite("<html>")),
		"nil values":           stdDo(stdSet(kind), stdSet("Date"), stdSet("A"), stdWrite("<html>")),
		"nil length":           stdDo(stdSet(length), stdWrite("a")),
		"own date":             stdSet("Date", "today"),
		"odd fields":           stdDo(stdSet("a", " 1 ", "", "2\r\nB: 3"), stdSet("bad name", "1"), stdSet("", "1"), stdSet("A", "0")),
		"2048 bytes":           stdDo(stdWrite(stdText(2047)), stdWrite("a")),
		"2049 bytes":           stdDo(stdWrite(stdText(2048)), stdWrite("a")),
		"2049 bytes at once":   stdSay(stdText(2049)),
		"long":                 stdWrite(httpPayload()[:200<<10]),
		"long with a length":   stdDo(stdSet(length, "70000"), stdWrite(httpPayload()[:70000])),
		"flush first":          stdDo(stdFlush, stdWrite("<html>"), stdFlush, stdFlush),
		"late fields":          stdDo(stdSet("A", "1"), stdStatus(200), stdSet("A", "2"), stdSet(kind, "a/b"), stdWrite("a"), stdSet("B", "1")),
		"too short":            stdDo(stdSet(length, "5"), stdWrite("abc")),
		"no body for a length": stdSet(length, "5"),
		"too long":             stdDo(stdSet(length, "2"), stdWrite("abc")),
		"a write left out":     stdDo(stdSet(length, "3"), stdWrite("ab"), stdWrite("cd"), stdWrite("e")),
		"asks for chunks":      stdDo(stdSet("Transfer-Encoding", "chunked"), stdWrite("a")),
		"trailers":             stdDo(stdSet("Trailer", "sum, Absent", "B"), stdSet("B", "0"), stdWrite("a"), stdSet("Sum", "1", "2")),
		"forbidden trailers":   stdDo(stdSet("Trailer", "Content-Type, If-Match"), stdWrite("a"), stdSet(kind, "a/b"), stdSet("If-Match", "1")),
		"prefixed trailer":     stdDo(stdWrite("a"), stdFlush, stdSet(http.TrailerPrefix+"Sum", "1")),
		"early prefix":         stdSet(http.TrailerPrefix+"Sum", "1"),
		"prefix too late":      stdDo(stdWrite("a"), stdSet(http.TrailerPrefix+"Sum", "1")),
		"trailers by length":   stdDo(stdSet("Trailer", "Sum"), stdSet(length, "1"), stdWrite("a"), stdSet("Sum", "1")),
		"abort":                stdDo(stdWrite("a"), stdAbort),
		"abort after a flush":  stdDo(stdWrite("a"), stdFlush, stdAbort),
		"ReadFrom nothing":     stdDo(stdCopy(""), stdStatus(404)),
		"ReadFrom a little":    stdCopy("<html>"),
		"ReadFrom much":        stdDo(stdSet(length, "70000"), stdCopy(httpPayload()[:70000])),
		"redirect":             http.RedirectHandler("/b", http.StatusFound).ServeHTTP,
		"not found":            http.NotFound,
	} {
		for _, request := range []string{stdGet, httpHead("HEAD /"), "GET / HTTP/1.0\r\n\r\n"} {
			// With no chunks to show the cut, the two end the connection in different ways.
			if name != "abort after a flush" || request == stdGet {
				scripts[fmt.Sprintf("%s, %.14q", name, request)] = stdScript{handler: h, request: request}
			}
		}
	}
	for name, h := range map[string]http.HandlerFunc{
		"early hints":         stdDo(stdSet("Link", "</a>"), stdSet(length, "1"), stdStatus(103), stdStatus(102), stdSet("A", "1"), stdWrite("a")),
		"closes":              stdDo(stdSet("Connection", "close"), stdWrite("a")),
		"panic after a flush": stdDo(stdWrite("a"), stdFlush, stdPanic),
		"ReadFrom in chunks":  stdCopy(stdText(5000)),
	} {
		scripts[name] = stdScript{handler: h, request: stdGet}
	}
	stdWantSame(t, scripts)
}

func TestHTTPHandlerUsesItsConnectionAsUnderNetHTTP(t *testing.T) {
	closeBody := func(_ http.ResponseWriter, r *http.Request) { stdNote(r, r.Body.Close()) }
	path := func(w http.ResponseWriter, r *http.Request) { stdSay(r.URL.Path)(w, r) }
	switches := stdDo(stdSet("Connection", "Upgrade"), stdSet("Upgrade", "echo"), stdStatus(101))
	expecting, chunked := httpHead("POST /", stdExpect, httpLength(3)), httpHead("POST /", httpChunked)
	stdWantSame(t, map[string]stdScript{
		"continue":           {handler: stdReadAll, request: expecting, later: "abc"},
		"own continue":       {handler: stdDo(stdStatus(100), stdReadAll), request: expecting, later: "abc"},
		"no continue":        {handler: stdStatus(403), request: expecting},
		"reply, then read":   {handler: stdDo(stdFlush, stdReadAll), request: expecting, later: "abc", onlyHTTP1: true},
		"unread":             {handler: stdSay("a"), request: httpPost("/", stdProbe)},
		"partly read":        {handler: stdRead(1), request: httpPost("/", stdText(100<<10))},
		"unread and long":    {handler: stdSay("a"), request: httpHead("POST /", httpLength(1<<20))},
		"unread chunks":      {handler: stdSay("a"), request: stdChunkedPost},
		"partly read chunks": {handler: stdDo(stdRead(1), stdFlush), request: stdChunkedPost},
		"closed":             {handler: stdDo(closeBody, stdRead(1)), request: httpPost("/", "abc")},
		"read past the end":  {handler: stdDo(stdRead(9), stdRead(1)), request: stdChunkedPost},
		"within the limit":   {handler: stdDo(stdLimit(5), stdReadAll), request: stdChunkedPost},
		"over the limit":     {handler: stdDo(stdLimit(2), stdReadAll), request: httpHead("POST /", httpLength(1<<20)) + "abc"},
		"duplex":             {handler: stdDo(stdDuplex, stdFlush, stdReadAll, stdSay("a")), request: chunked, later: httpChunk("a") + httpChunk("")},
		"pipelined":          {handler: stdDo(stdRead(1), path), request: httpPost("/a", "abc") + stdChunkedPost + httpHead("GET /c"), replies: 3},
		"none after close":   {handler: path, request: httpHead("GET /a", "Connection: close") + httpHead("GET /b"), replies: 2},
		"hijack":             {handler: stdDo(stdHijack(5), stdWrite("a")), request: stdUpgrade + "early", raw: true},
		"hijack with a body": {handler: stdHijack(5), request: httpPost("/", "abc") + "de", raw: true},
		"hijack in a body":   {handler: stdDo(stdRead(1), stdHijack(4)), request: httpHead("POST /", httpLength(9)) + "abcde", raw: true},
		"hijack with chunks": {handler: stdHijack(6), request: stdChunkedPost, raw: true},
		"101":                {handler: stdDo(switches, stdHijack(9)), request: stdUpgrade + "early", later: "late"},
		"deadlines ahead":    {handler: stdDo(stdDeadlines(time.Hour, time.Hour), stdReadAll, stdWrite("a")), request: stdChunkedPost},
		"read deadline":      {handler: stdDo(stdDeadlines(time.Millisecond, time.Hour), stdReadLate), request: httpHead("POST /", httpLength(1))},
		"write deadline":     {handler: stdDo(stdDeadlines(time.Hour, -time.Hour), stdFlushLate), request: stdGet},
		"abort before the end": {
			handler: stdDo(stdDuplex, stdSet("Content-Length", "2"), stdWrite("a"), stdFlush, stdReadAll, stdWrite("b"), stdAbort),
			request: httpHead("POST /", httpLength(1)), later: "a",
		},
		"form": {
			handler: stdForm,
			request: httpHead("POST /?a=1", "Content-Type: application/x-www-form-urlencoded", httpLength(9)) + "a=2&b=%20",
		},
		"multipart form": {handler: stdForm, request: stdMultipart},
	})
}

func stdDeadlines(read, write time.Duration) stdStep {
	return func(w http.ResponseWriter, r *http.Request) {
		c := http.NewResponseController(w)
		stdNote(r, c.SetReadDeadline(time.Now().Add(read)), c.SetWriteDeadline(time.Now().Add(write)))
	}
}

func stdReadLate(_ http.ResponseWriter, r *http.Request) {
	_, err := io.ReadAll(r.Body)
	stdNote(r, errors.Is(err, os.ErrDeadlineExceeded), os.IsTimeout(err))
}

func stdFlushLate(w http.ResponseWriter, r *http.Request) {
	err := http.NewResponseController(w).Flush()
	stdNote(r, errors.Is(err, os.ErrDeadlineExceeded), errors.Is(r.Context().Err(), context.Canceled))
}

var stdMultipart = func() string {
	const body = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n" +
		"--b\r\nContent-Disposition: form-data; name=file; filename=f\r\n\r\ncontent\r\n--b--\r\n"
	return httpHead("POST /", "Content-Type: multipart/form-data; boundary=b", httpLength(len(body))) + body
}()

func stdForm(w http.ResponseWriter, r *http.Request) {
	stdNote(r, r.ParseMultipartForm(1), r.Form, r.PostForm)
	if file, _, err := r.FormFile("file"); err == nil {
		defer file.Close()
		_, _ = io.Copy(w, file)
	}
}
