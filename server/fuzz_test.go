package server_test

import (
	"bytes"
	"fmt"

	"slices"
	"strings"
	"testing"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/property"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// httpInvitation is sent only if the body has not begun to arrive.
const httpInvitation = "HTTP/1.1 100 Continue\r\n\r\n"

// FuzzHTTPConnection checks that a whole server answers the same, however its input is cut.
func FuzzHTTPConnection(f *testing.F) {
	for _, input := range []string{
		httpHead("GET /a?b") + httpPost("/", "body") + httpHead("HEAD /", "Connection: close") + httpHead("GET /"),
		httpHead("POST /", httpChunked) + httpChunk("one") + "3;x=y\r\ntwo\r\n0\r\nSum: 2\r\n\r\n\r\nGET / HTTP/1.0\r\n\r\n",
		httpHead("PUT /", "Expect: 100-continue", httpLength(2)) + "ab" + httpHead("OPTIONS *") + httpHead("CONNECT a:1") + "x",
		httpHead("POST /", httpLength(65)) + "too long",
		httpHead("POST /", httpChunked) + "5\r\ncut",
		"HEAD /\x00 HTTP/1.1\r\n",
	} {
		f.Add(input, uint64(1))
	}
	cfg := server.Config{MaxRequestLine: 128, MaxHeaderBytes: 256, MaxHeaderCount: 8, MaxBodyBytes: 64}
	describe := server.HandlerFunc(func(w *server.Response, r *server.Request) error {
		body, err := r.ReadBody()
		if err != nil {
			return err
		}
		return w.Text(200, fmt.Sprintf("%q", []any{r.Method(), r.Host(), r.Path(), r.RawQuery(), r.Headers(), body, r.Trailers()}))
	})
	f.Fuzz(func(t *testing.T, input string, cuts uint64) {
		answers := func(faults sim.Faults) (text string) {
			rig.Simulate(t, cuts, faults, func(r *rig.Rig) {
				s := httpStart(r, cfg, "127.0.0.1:0", describe)
				c := s.dial(input[:min(len(input), 1<<10)])
				s.Must(c.CloseWrite())
				text = strings.ReplaceAll(c.rest(), httpInvitation, "")
				s.wantNoFailureLogged()
			})
			return text
		}
		if whole, cut := answers(sim.Faults{}), answers(sim.Faults{Short: 0.9}); cut != whole {
			t.Errorf("cut:   %q\nwhole: %q", cut, whole)
		}
	})
}

// splitAll feeds data to f as a connection does, in pieces of the sizes that step gives.
func splitAll(f server.Framing, data []byte, step func() int) (frames [][]byte, failed bool) {
	for start, end, seen := 0, 0, 0; start+seen < len(data); {
		if end == start+seen {
			end = min(end+step(), len(data))
		}
		switch frame, size, err := f.Split(data[start:end:end], seen); {
		case err != nil:
			return frames, true
		case size <= 0 || size > end-start:
			seen = end - start
		default:
			frames, start, seen = append(frames, frame), start+size, 0
		}
	}
	return frames, false
}

// FuzzFraming checks that frames do not depend on how input is cut, and that each can be written and read again.
func FuzzFraming(f *testing.F) {
	f.Add([]byte("a\r\n\nb\r\r\n--"), "\r\n", uint8(0), uint8(0), int8(0), uint8(0), uint64(1))
	f.Add([]byte("Q\x00\x05hiQ\x00\x03Q\xff\xff"), "Q\x00Q", uint8(2), uint8(1), int8(-3), uint8(2), uint64(2))
	f.Add(bytes.Repeat([]byte{0xff}, 20), "\xff\xff", uint8(8), uint8(3), int8(127), uint8(1), uint64(3))
	f.Fuzz(func(t *testing.T, data []byte, delimiter string, width, offset uint8, adjust int8, flags uint8, cuts uint64) {
		framings := []server.Framing{
			server.Lines{CRLF: flags&1 != 0},
			server.LengthPrefixed{Width: int(width % 9), Offset: int(offset), Adjust: int(adjust), LittleEndian: flags&1 != 0, KeepHeader: flags&2 != 0},
		}
		if delimiter != "" {
			framings = append(framings, server.Delimited{Delimiter: delimiter})
		}
		for _, framing := range framings {
			frames, failed := splitAll(framing, data, func() int { return len(data) })
			if cut, cutFailed := splitAll(framing, data, property.Steps(cuts)); cutFailed != failed || !slices.EqualFunc(cut, frames, bytes.Equal) {
				t.Fatalf("%#v\ncut:   %q, %v\nwhole: %q, %v", framing, cut, cutFailed, frames, failed)
			}
			for _, frame := range frames {
				wire, err := framing.Append(nil, frame)
				if again, size, splitErr := framing.Split(wire, 0); err != nil || splitErr != nil || size != len(wire) || !bytes.Equal(again, frame) {
					t.Fatalf("%#v wrote %q as %q, %v; and read %q, %v", framing, frame, wire, err, again, splitErr)
				}
			}
		}
	})
}
