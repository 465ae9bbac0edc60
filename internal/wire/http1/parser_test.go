package http1

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	get       = "GET / HTTP/1.1\r\n"
	post      = "POST / HTTP/1.1\r\nHost: h\r\n"
	hostEnd   = "Host: h\r\n\r\n"
	plaintext = "GET /plaintext HTTP/1.1\r\nHost: localhost\r\nUser-Agent: load/1\r\n" +
		"Accept: text/plain,text/html;q=0.9,*/*;q=0.8\r\n\r\n"
)

var roomy = Limits{RequestLine: 8 << 10, HeaderBytes: 32 << 10, HeaderCount: 100}

// head is what a parse means, in a form that can be compared.
type head struct {
	method, path, query, host string
	old, close, expect        bool
	length                    int64
}

type result struct {
	head
	n      int
	target string
	fields []string
	err    error
}

// parse feeds input in pieces of the sizes that step gives, moving the buffer each time.
func parse(input string, lim Limits, step func() int) (r result) {
	// Room for a few fields, as after a Reset, lets both ways of adding one run.
	p := Parser{Fields: make([]Field, 0, 3)}
	var buf []byte
	for end := 0; r.n == 0 && r.err == nil && end < len(input); {
		end = min(end+step(), len(input))
		buf = slices.Clip([]byte(input[:end]))
		r.n, r.err = p.Parse(buf, &lim)
	}
	if r.n == 0 {
		return r
	}
	text := func(s Span) string { return string(s.Of(buf[:r.n:r.n])) }
	r.head = head{text(p.Method), text(p.Path), text(p.Query), text(p.Host), p.Minor == 0, p.Close, p.ExpectContinue, p.ContentLength}
	r.target = text(p.Target)
	for _, f := range p.Fields {
		r.fields = append(r.fields, text(f.Name)+"="+text(f.Value))
	}
	return r
}

func whole() int    { return 1 << 20 }
func bytewise() int { return 1 }

// parseBothWays parses input whole, and checks that a byte at a time gives the same.
func parseBothWays(t *testing.T, input string, lim Limits) result {
	t.Helper()
	want := parse(input, lim, whole)
	if got := parse(input, lim, bytewise); !reflect.DeepEqual(got, want) {
		t.Fatalf("%q with %+v\nbytewise: %+v\nwhole:    %+v", input, lim, got, want)
	}
	return want
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

var accepted = map[string]head{
	plaintext: {method: "GET", path: "/plaintext", host: "localhost"},

	"\r\n\n\r\n" + get + hostEnd:   {method: "GET", path: "/", host: "h"},
	"GET / HTTP/1.1\nHost: h\n\n":  {method: "GET", path: "/", host: "h"},
	"GET / HTTP/1.7\r\n" + hostEnd: {method: "GET", path: "/", host: "h"},

	"M-SEARCH /a%2fb$!?x=%zz?y HTTP/1.1\r\n" + hostEnd: {method: "M-SEARCH", path: "/a%2fb$!", query: "x=%zz?y", host: "h"},
	"GET /caf\xc3\xa9? HTTP/1.1\r\n" + hostEnd:         {method: "GET", path: "/caf\xc3\xa9", host: "h"},
	"GET HTTP://a:80/p?q HTTP/1.1\r\n" + hostEnd:       {method: "GET", path: "/p", query: "q", host: "a:80"},
	"GET https://[::1]?q/r HTTP/1.1\r\n" + hostEnd:     {method: "GET", query: "q/r", host: "[::1]"},
	"OPTIONS * HTTP/1.1\r\n" + hostEnd:                 {method: "OPTIONS", path: "*", host: "h"},
	"M-SEARCH * HTTP/1.1\r\n" + hostEnd:                {method: "M-SEARCH", path: "*", host: "h"},
	"CONNECT a:443 HTTP/1.1\r\n\r\n":                   {method: "CONNECT", host: "a:443"},
	"CONNECT a:443 HTTP/1.1\r\n" + hostEnd:             {method: "CONNECT", host: "a:443"},

	get + "hOST:\t[::1]:80 \r\n\r\n":         {method: "GET", path: "/", host: "[::1]:80"},
	get + "Host: ::1:8080\r\n\r\n":           {method: "GET", path: "/", host: "::1:8080"},
	get + "Host: 1:2:3:4:5:6:7:8:9\r\n\r\n":  {method: "GET", path: "/", host: "1:2:3:4:5:6:7:8:9"},
	get + "Host: ::1:54321\r\n\r\n":          {method: "GET", path: "/", host: "::1:54321"},
	get + "Host: fe80::1%eth0:80\r\n\r\n":    {method: "GET", path: "/", host: "fe80::1%eth0:80"},
	get + "Host: ::ffff:10.0.0.1:80\r\n\r\n": {method: "GET", path: "/", host: "::ffff:10.0.0.1:80"},
	get + "Host:\r\n\r\n":                    {method: "GET", path: "/"},

	"GET / HTTP/1.0\r\nExpect: 100-continue\r\n\r\n":          {method: "GET", path: "/", old: true, close: true},
	"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n":        {method: "GET", path: "/", old: true},
	"GET / HTTP/1.0\r\nConnection: te, keep-alive\r\n\r\n":    {method: "GET", path: "/", old: true},
	"GET / HTTP/1.0\r\nConnection: keep-alive, close\r\n\r\n": {method: "GET", path: "/", old: true, close: true},

	post + "Connection: a,, CLOSE ,b\r\n\r\n":               {method: "POST", path: "/", host: "h", close: true},
	post + "Connection: closed\r\nHose: x\r\n\r\n":          {method: "POST", path: "/", host: "h"},
	post + "Expect: 100-Continue\r\n\r\n":                   {method: "POST", path: "/", host: "h", expect: true},
	post + "Content-Length: 5\r\ncontent-length: 5\r\n\r\n": {method: "POST", path: "/", host: "h", length: 5},
	post + "Content_Length: 5\r\n\r\n":                      {method: "POST", path: "/", host: "h"},
	post + "Content-Length: 9223372036854775807\r\n\r\n":    {method: "POST", path: "/", host: "h", length: math.MaxInt64},
	post + "TRANSFER-ENCODING: Chunked\r\n\r\n":             {method: "POST", path: "/", host: "h", length: -1},
}

// Inputs that stop short of a whole head must be refused without more.
var refused = map[int][]string{
	400: {
		"\x16", " GET", "GET\t/", "\rG", "\r\r", strings.Repeat("\r\n", 5),
		"GET /\r\n", "GET /\x00", "GET /long/enough\x7f/for/a/word", "GET /a#b", "GET /a b",
		"GET  HTTP/1.1\r\n", "GET / http/1.1", "GET / HTTP/1.1 ", "GET / HTTP/1.10", "GET / HTTP/1.1\rX",
		"GET /%zz HTTP/1.1\r\n", "GET /%4 HTTP/1.1\r\n", "GET /%?41 HTTP/1.1\r\n",
		"CONNECT * HTTP/1.1\r\n", "OPTIONS *?a HTTP/1.1\r\n", "GET a HTTP/1.1\r\n", "GET ?a HTTP/1.1\r\n",
		"GET a:80 HTTP/1.1\r\n", "GET ftp://a/ HTTP/1.1\r\n", "GET http HTTP/1.1\r\n",
		"GET http:///a HTTP/1.1\r\n", "GET http://u@a/ HTTP/1.1\r\n",
		"CONNECT a HTTP/1.1\r\n", "CONNECT a: HTTP/1.1\r\n", "CONNECT :1 HTTP/1.1\r\n", "CONNECT http://a:1 HTTP/1.1\r\n",
		get + "Host: h\n", post + "\n", post + "\rX", post + "A: b\rc", "GET / HTTP/1.1\nHost: h\r", "GET / HTTP/1.0\n\r",
		get + " ", post + "\tfolded", post + "A ", post + ":", post + "A\r\n", post + "\xc3",
		post + "A: \x00", post + "A: long enough\x7f for a word",
		get + "\r\n", "GET http://a/ HTTP/1.1\r\n\r\n", post + "Host: h\r\n",
		get + "Host: a b\r\n", get + "Host: a/b\r\n", get + "Host: u@a\r\n", get + "Host: a:b\r\n",
		get + "Host: a:1:2\r\n", get + "Host: [::1\r\n", get + "Host: []\r\n", get + "Host: [::1]1\r\n",
		get + "Host: ::1:x\r\n", get + "Host: ::1%a/b\r\n", get + "Host: ::1%a]b\r\n", get + "Host: ::1%@a:80\r\n",
		post + "Content-Length:\r\n", post + "Content-Length: +1\r\n", post + "Content-Length: -1\r\n",
		post + "Content-Length: 0x1\r\n", post + "Content-Length: 1, 1\r\n",
		post + "Content-Length: 9223372036854775808\r\n", post + "Content-Length: 18446744073709551617\r\n",
		post + "Content-Length: 0\r\nContent-Length: 1\r\n",
		post + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n",
		post + "Transfer-Encoding: gzip\r\nContent-Length: 1\r\n\r\n",
		post + "Transfer-Encoding:\r\n", post + "Transfer-Encoding: chunked,\r\n",
		post + "Transfer-Encoding: chunked, gzip\r\n",
		post + "Transfer-Encoding: identity\r\n\r\n",
		post + "Transfer-Encoding: chun\u212aed\r\n\r\n",
		post + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
	},
	417: {post + "Expect: 200-ok\r\n\r\n", post + "Expect: 100-continue, more\r\n\r\n"},
	501: {
		post + "Transfer-Encoding: gzip, chunked\r\n\r\n",
	},
	505: {"PRI * HTTP/2.0\r\n", "GET / HTTP/0.9\n"},
}

func samples() []string {
	var all []string
	for input := range accepted {
		all = append(all, input)
	}
	for _, inputs := range refused {
		all = append(all, inputs...)
	}
	slices.Sort(all)
	return all
}

func TestAcceptedHeads(t *testing.T) {
	for input, want := range accepted {
		got := parseBothWays(t, input+"\x00next request", roomy)
		if got.n != len(input) || got.head != want {
			t.Errorf("%q\ngot  %+v\nwant %+v", input, got, want)
		}
	}
}

func TestRefusedHeads(t *testing.T) {
	for status, inputs := range refused {
		for _, input := range inputs {
			if got := parseBothWays(t, input, roomy); statusOf(got.err) != status {
				t.Errorf("%q: got %d (%v), want %d", input, statusOf(got.err), got.err, status)
			}
		}
	}
}

func TestFieldsKeepOrderAndLoseOuterSpace(t *testing.T) {
	got := parseBothWays(t, "GET /a?b HTTP/1.1\r\nb:1\r\nHost: h\r\nB: \t x\t:\xff \t\r\nC:  \r\n\r\n", roomy)
	if want := []string{"b=1", "Host=h", "B=x\t:\xff", "C="}; !slices.Equal(got.fields, want) || got.target != "/a?b" {
		t.Errorf("got %q and %q, want %q and /a?b", got.fields, got.target, want)
	}
}

func TestLimitsAreExactAndFireEarly(t *testing.T) {
	const fields = "Host: h\r\nA: b\r\n\r\n"
	for _, c := range []struct {
		input  string
		lim    Limits
		status int
	}{
		{"\r\n" + get + fields, Limits{len(get), len(fields), 2}, 0},
		{get + fields, Limits{math.MaxInt, math.MaxInt, math.MaxInt}, 0},
		{get + fields, Limits{len(get) - 1, len(fields), 2}, 414},
		{get + fields, Limits{len(get), len(fields) - 1, 2}, 431},
		{get + fields, Limits{len(get), len(fields), 1}, 431},
		{"GETTT", Limits{4, 99, 9}, 414},
		{"GET /aaaa\x00", Limits{8, 99, 9}, 414},
		{get + "Name", Limits{99, 3, 9}, 431},
		{get + "A: bbbb\x00", Limits{99, 6, 9}, 431},
		{post + "A", Limits{99, 99, 1}, 431},
	} {
		got := parseBothWays(t, c.input, c.lim)
		if statusOf(got.err) != c.status || c.status == 0 && got.n != len(c.input) {
			t.Errorf("%q with %+v: got %d, %v; want status %d", c.input, c.lim, got.n, got.err, c.status)
		}
	}
}

// mutate makes up to two edits with bytes that mean something to the readers.
func mutate(rng *rand.Rand, s string) string {
	const alphabet = "\r\n\r\n \t:;,=\"%?/#[]\x00\x7f\xff01aA"
	for range rng.IntN(3) {
		at, c := rng.IntN(len(s)+1), rng.IntN(len(alphabet))
		s = s[:at] + alphabet[c:c+rng.IntN(2)] + s[min(at+rng.IntN(2), len(s)):]
	}
	return s
}

func TestAnySplitGivesTheSameHead(t *testing.T) {
	rng, all := rand.New(rand.NewPCG(1, 2)), samples()
	for range 30000 {
		input, lim := mutate(rng, all[rng.IntN(len(all))]+hostEnd), roomy
		if rng.IntN(2) == 0 {
			lim = Limits{rng.IntN(50), rng.IntN(80), rng.IntN(5)}
		}
		want := parseBothWays(t, input, lim)
		if got := parse(input, lim, func() int { return 1 + rng.IntN(20) }); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q with %+v\nsplit: %+v\nwhole: %+v", input, lim, got, want)
		}
	}
}

// Bytes that have been examined are replaced with NUL, which is an error
// wherever it is seen, so a parser that rescans cannot finish.
func TestTrickledBytesAreNotRescanned(t *testing.T) {
	const lookBack = len("HTTP/1.1\r\n")
	long := strings.Repeat("x", 2000)
	input := long + " /" + long + "?" + long + " HTTP/1.1\r\n" + long + ": " + long + "\r\n" + hostEnd
	buf := []byte(input)
	var p Parser
	for end := 1; end <= len(buf); end++ {
		if old := end - 1 - lookBack; old >= 0 && buf[old] == 'x' {
			buf[old] = 0
		}
		if n, err := p.Parse(buf[:end], &roomy); err != nil || (n != 0) != (end == len(buf)) {
			t.Fatalf("after %d of %d bytes: %d, %v", end, len(buf), n, err)
		}
	}
}

func TestReusedParserDoesNotAllocate(t *testing.T) {
	var p Parser
	for input := range accepted {
		buf := []byte(input)
		allocs := testing.AllocsPerRun(20, func() {
			p.Reset()
			if n, err := p.Parse(buf, &roomy); n != len(buf) {
				t.Fatalf("%q: %d, %v", input, n, err)
			}
		})
		if allocs != 0 {
			t.Errorf("%q: %v allocations", input, allocs)
		}
	}
}

func TestAppendingToASpanLeavesTheHeadAlone(t *testing.T) {
	buf := []byte("abc")
	if got := append(Span{0, 1}.Of(buf), 'x'); string(got) != "ax" || string(buf) != "abc" {
		t.Errorf("got %q, leaving %q", got, buf)
	}
}

func BenchmarkParse(b *testing.B) {
	const browser = "GET /assets/app.js?v=20260101 HTTP/1.1\r\nHost: www.example.com\r\nConnection: keep-alive\r\n" +
		"User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\r\n" +
		"Accept: */*\r\nAccept-Language: en-US,en;q=0.5\r\nAccept-Encoding: gzip, deflate, br, zstd\r\n" +
		"Referer: https://www.example.com/\r\nCookie: session=0123456789abcdef0123456789abcdef; theme=dark\r\n" +
		"Sec-Fetch-Dest: script\r\nSec-Fetch-Mode: no-cors\r\nSec-Fetch-Site: same-origin\r\n\r\n"
	for _, c := range []struct{ name, input string }{{"plaintext", plaintext}, {"browser", browser}} {
		b.Run(c.name, func(b *testing.B) {
			buf := []byte(c.input + c.input)
			var p Parser
			b.SetBytes(int64(len(c.input)))
			b.ReportAllocs()
			for b.Loop() {
				p.Reset()
				if n, err := p.Parse(buf, &roomy); n != len(c.input) {
					b.Fatal(n, err)
				}
			}
		})
	}
}
