package reply_test

import (
	"strings"
	"testing"

	"github.com/rota/rota/bench/internal/reply"
)

// The key and its answer are the example in RFC 6455.
const (
	key      = "dGhlIHNhbXBsZSBub25jZQ=="
	switched = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
	upgraded = switched + "sec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"
)

var conversations = map[string]string{
	upgraded + "\x81\x03abc\x82\x03abc":                                                    "opened, 0, 0",
	upgraded + "\x81\x7e\x00\x03abc\x81\x7f\x00\x00\x00\x00\x00\x00\x00\x03abc\x81\x03abc": "opened, 0, 0, 0",
	upgraded + "\x01\x01a\x89\x02hi\x8a\x01x\x00\x02bc\x80\x00":                            "opened, ping hi, 0",
	upgraded + "\x89\x00\x88\x02\x03\xe8":                                                  "opened, ping , closed",
	upgraded + "\x81\x03ab":                                                                "opened",

	upgraded + "\x81\x03abx":         "opened, error",
	upgraded + "\x81\x02ab":          "opened, error",
	upgraded + "\x81\x04abcd":        "opened, error",
	upgraded + "\x81\x83":            "opened, error",
	upgraded + "\xc1\x03abc":         "opened, error",
	upgraded + "\x83\x03abc":         "opened, error",
	upgraded + "\x80\x03abc":         "opened, error",
	upgraded + "\x01\x01a\x81\x02bc": "opened, error",
	upgraded + "\x09\x00":            "opened, error",
	upgraded + "\x89\x7e\x00\x7e":    "opened, error",

	switched + "\r\n": "error", switched + "Sec-WebSocket-Accept: x\r\n\r\n": "error", okHead + "\r\n": "error", "GET": "error",
}

func newWebSocket() reply.Reader { return reply.NewWebSocket(key, []byte("abc")) }

func TestWebSocket(t *testing.T) { checkCases(t, newWebSocket, conversations) }

func FuzzWebSocket(f *testing.F) {
	for input := range conversations {
		f.Add(strings.TrimPrefix(input, upgraded), []byte{3, 0, 17})
	}
	f.Fuzz(func(t *testing.T, input string, sizes []byte) {
		readEveryWay(t, newWebSocket, input, sizes)
		readEveryWay(t, newWebSocket, upgraded+input, sizes)
	})
}
