package reply_test

import (
	"strings"
	"testing"

	"github.com/rota/rota/bench/internal/reply"
)

const (
	okHead  = "HTTP/1.1 200 OK\r\n"
	sized   = okHead + "Content-Length: 2\r\n\r\nok"
	chunked = okHead + "Transfer-Encoding: chunked\r\n\r\n"
)

var responses = map[string]string{
	sized + sized:                        "200, 200",
	sized + "\r\n" + sized:               "200, 200",
	sized[:len(sized)-1]:                 "",
	"HTTP/1.1 503\ncontent-LENGTH:0\n\n": "503",
	okHead + "A: b\r\n c\r\nContent-Length:\t1 \r\nContent-Length: 1\r\n\r\nx": "200",

	chunked + "2;a=b\r\nok\r\nA\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n" + sized: "200, 200",
	chunked + "0\r\n\r\n" + chunked + "1\r\nx\r\n0\r\n\r\n":                   "200, 200",
	chunked + "2\r\nok\r\n": "",
	okHead + "Content-Length: 99\r\nTransfer-Encoding: Chunked\r\n\r\n0\r\n\r\n": "200 last",

	okHead + "\r\n" + sized: "200 last",
	okHead + "Transfer-Encoding: gzip\r\nContent-Length: 1\r\n\r\n" + sized:           "error",
	okHead + "Connection: x, Close\r\nContent-Length: 0\r\n\r\n":                      "200 last",
	"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n":                                    "200 last",
	"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n":          "200",
	"HTTP/1.1 101 Switching Protocols\r\n\r\n":                                        "101 last",
	"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 \r\nContent-Length: 9\r\n\r\n" + sized: "200",
	"HTTP/1.1 204 No Content\r\n\r\n" + sized:                                         "204, 200",
	"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n" + sized:                  "304, 200",

	"SSH-2.0": "error", "HTTP/2.0 200 OK\r\n\r\n": "error", "HTTP/1.x 200 OK\r\n\r\n": "error", "HTTP/1.1 2000\r\n\r\n": "error",
	"HTTP/1.1 099 \r\n\r\n": "error", "HTTP/1.1 20\r\n\r\n": "error", sized + "x": "200, error",
	okHead + "no colon\r\n\r\n":                               "error",
	okHead + "Content-Length: -1\r\n\r\n":                     "error",
	okHead + "Content-Length: 99999999999999999999\r\n\r\n":   "error",
	okHead + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n": "error",
	okHead + "A: " + strings.Repeat("b", 256<<10):             "error",
	chunked + "2\r\nlong\r\n\r\n":                             "error",
	chunked + "x\r\n\r\n":                                     "error",
}

func TestHTTP(t *testing.T) {
	checkCases(t, func() reply.Reader { return new(reply.HTTP) }, responses)
}

func TestAResponseToHEADHasNoBody(t *testing.T) {
	checkCases(t, func() reply.Reader { return &reply.HTTP{Bodiless: true} }, map[string]string{
		okHead + "Content-Length: 9\r\n\r\n" + chunked + okHead + "\r\n": "200, 200, 200",
	})
}

func FuzzHTTP(f *testing.F) {
	for input := range responses {
		f.Add(input[:min(len(input), 1000)], []byte{3, 0, 17}, false)
	}
	f.Fuzz(func(t *testing.T, input string, sizes []byte, bodiless bool) {
		readEveryWay(t, func() reply.Reader { return &reply.HTTP{Bodiless: bodiless} }, input, sizes)
	})
}

func BenchmarkHTTP(b *testing.B) {
	input := []byte(okHead + "Date: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: 13\r\n\r\nHello, World!")
	var r reply.HTTP
	for b.Loop() {
		if _, event, _ := r.Next(input); event.Kind != reply.Whole {
			b.Fatal(event)
		}
	}
}
