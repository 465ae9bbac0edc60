package reply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rota/rota/bench/internal/reply"
)

// transcript feeds input to r in pieces of the sizes that size gives, and tells what it found, and where.
func transcript(t *testing.T, r reply.Reader, input string, size func() int) (events string, offsets []int) {
	t.Helper()
	var told []string
	tell := func(e reply.Event) {
		switch e.Kind {
		case reply.Whole:
			told = append(told, fmt.Sprint(e.Status)+map[bool]string{true: " last"}[e.Last])
		case reply.Ping:
			told = append(told, "ping "+string(r.(*reply.WebSocket).Ping()))
		case reply.Opened:
			told = append(told, "opened")
		case reply.Closed:
			told = append(told, "closed")
		}
	}
	for at := 0; at < len(input); {
		for piece := []byte(input[at:min(at+size(), len(input))]); len(piece) > 0; {
			n, event, err := r.Next(piece)
			if err != nil {
				return strings.Join(append(told, "error"), ", "), offsets
			}
			if n < 1 || n < len(piece) && event.Kind == reply.Nothing {
				t.Fatalf("it took %d bytes of %q for %+v", n, piece, event)
			}
			clear(piece[:n]) // it is only lent
			if piece, at = piece[n:], at+n; event.Kind != reply.Nothing {
				offsets = append(offsets, at)
			}
			tell(event)
		}
	}
	tell(r.End())
	return strings.Join(told, ", "), offsets
}

// readEveryWay returns the events in input, which must be the same whole, byte by byte, and in pieces of the given sizes.
func readEveryWay(t *testing.T, newReader func() reply.Reader, input string, sizes []byte) string {
	t.Helper()
	want, wantOffsets := transcript(t, newReader(), input, func() int { return len(input) })
	for _, sizes := range [][]byte{{0}, append(sizes, 255)} {
		next := 0
		got, offsets := transcript(t, newReader(), input, func() int { next++; return int(sizes[(next-1)%len(sizes)]) + 1 })
		if got != want || fmt.Sprint(offsets) != fmt.Sprint(wantOffsets) {
			t.Fatalf("%.200q gives %q at %v whole, but %q at %v in pieces of one more than %v", input, want, wantOffsets, got, offsets, sizes)
		}
	}
	return want
}

func checkCases(t *testing.T, newReader func() reply.Reader, cases map[string]string) {
	t.Helper()
	for input, want := range cases {
		for cut := range min(len(input), 256) {
			if got := readEveryWay(t, newReader, input, []byte{byte(cut)}); got != want {
				t.Errorf("%.200q gives %q, want %q", input, got, want)
				break
			}
			if len(input) > 1000 {
				break
			}
		}
	}
}

func TestEcho(t *testing.T) {
	checkCases(t, func() reply.Reader { return &reply.Echo{Message: []byte("abc")} }, map[string]string{
		"ab": "", "abc": "0", "abcabca": "0, 0", "abcabx": "0, error", "x": "error",
	})
}
