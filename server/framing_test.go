package server_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
	"github.com/rota/rota/server"
)

func TestFramingWireFormats(t *testing.T) {
	for _, c := range []struct {
		framing     server.Framing
		frame, wire string
	}{
		{server.Lines{}, "hi", "hi\n"},
		{server.Lines{}, "", "\n"},
		{server.Lines{}, "hi\r", "hi\r\r\n"},
		{server.Lines{CRLF: true}, "hi", "hi\r\n"},
		{server.Delimited{Delimiter: "\r\n.\r\n"}, "a\r\nb", "a\r\nb\r\n.\r\n"},
		{server.LengthPrefixed{}, "hi", "\x00\x00\x00\x02hi"},
		{server.LengthPrefixed{Width: 1}, strings.Repeat("x", 255), "\xff" + strings.Repeat("x", 255)},
		{server.LengthPrefixed{Width: 3, LittleEndian: true}, strings.Repeat("x", 258), "\x02\x01\x00" + strings.Repeat("x", 258)},
		{server.LengthPrefixed{Width: 8}, "", strings.Repeat("\x00", 8)},
		{server.LengthPrefixed{Width: 2, Offset: 1}, "hi", "\x00\x00\x02hi"},
		{server.LengthPrefixed{Offset: 1, Adjust: -4, KeepHeader: true}, "Q\x00\x00\x00\x06hi", "Q\x00\x00\x00\x06hi"},
	} {
		if wire, err := c.framing.Append([]byte("before"), []byte(c.frame)); err != nil || string(wire) != "before"+c.wire {
			t.Errorf("%#v wrote %q, %v; want %q", c.framing, wire, err, c.wire)
		}
		if frame, size, err := c.framing.Split([]byte(c.wire+"after"), 0); err != nil || string(frame) != c.frame || size != len(c.wire) {
			t.Errorf("%#v read %q, %d, %v; want %q", c.framing, frame, size, err, c.frame)
		}
	}
}

func TestFramingRefusesAFrameThatThePeerWouldMisread(t *testing.T) {
	for _, c := range []struct {
		framing server.Framing
		frame   string
		want    error
	}{
		{server.Lines{CRLF: true}, "a\nb", server.ErrBadFrame},
		{server.Delimited{Delimiter: "--"}, "a-", server.ErrBadFrame}, // it would end a byte early
		{server.LengthPrefixed{Width: 1}, strings.Repeat("x", 256), server.ErrFrameTooLarge},
		{server.LengthPrefixed{KeepHeader: true}, "abc", server.ErrBadFrame},
		{server.LengthPrefixed{Adjust: 2}, "a", server.ErrBadFrame},
	} {
		if wire, err := c.framing.Append([]byte("before"), []byte(c.frame)); !errors.Is(err, c.want) || string(wire) != "before" {
			t.Errorf("%#v wrote %q, %v; want %v", c.framing, wire, err, c.want)
		}
	}
}

func TestFramingRefusesALengthThatEndsInsideItsHeader(t *testing.T) {
	if _, _, err := (server.LengthPrefixed{Width: 2, Adjust: -2}).Split([]byte{0, 1}, 0); !errors.Is(err, server.ErrBadFrame) {
		t.Errorf("got %v", err)
	}
}

// tcpBytes draws from few values, so that delimiters and near misses are common.
func tcpBytes(least, most int) *rapid.Generator[[]byte] {
	return rapid.SliceOfN(rapid.SampledFrom([]byte("ab\r\n\x00\xff")), least, most)
}

var tcpFramings = map[string]func(*rapid.T) server.Framing{
	"lines": func(t *rapid.T) server.Framing { return server.Lines{CRLF: rapid.Bool().Draw(t, "CRLF")} },
	"delimited": func(t *rapid.T) server.Framing {
		return server.Delimited{Delimiter: string(tcpBytes(1, 4).Draw(t, "delimiter"))}
	},
	"length-prefixed": func(t *rapid.T) server.Framing {
		return server.LengthPrefixed{
			Width: rapid.IntRange(0, 8).Draw(t, "width"), LittleEndian: rapid.Bool().Draw(t, "little-endian"),
			Offset: rapid.IntRange(0, 3).Draw(t, "offset"), Adjust: rapid.IntRange(-8, 2).Draw(t, "adjust"),
			KeepHeader: rapid.Bool().Draw(t, "keep header"),
		}
	},
}

func TestFramesRoundTripUnderAnySplit(t *testing.T) {
	for name, drawFraming := range tcpFramings {
		t.Run(name, func(t *testing.T) {
			property.Check(t, func(t *rapid.T) {
				framing := drawFraming(t)
				var wire []byte
				var want, got [][]byte
				for _, frame := range rapid.SliceOfN(tcpBytes(0, 20), 1, 20).Draw(t, "frames") {
					longer, err := framing.Append(wire, frame)
					if err != nil {
						continue
					}
					if p, ok := framing.(server.LengthPrefixed); ok && p.KeepHeader {
						frame = longer[len(wire):] // with its length filled in
					}
					wire, want = longer, append(want, frame)
				}
				for start, arrived := 0, 0; arrived < len(wire); {
					seen := arrived - start
					arrived = min(arrived+rapid.IntRange(1, 30).Draw(t, "piece"), len(wire))
					for ; start < arrived; seen = 0 {
						frame, size, err := framing.Split(wire[start:arrived:arrived], seen)
						if err != nil {
							t.Fatal(err)
						}
						if size == 0 || size > arrived-start {
							break
						}
						got, start = append(got, frame), start+size
					}
				}
				if !slices.EqualFunc(got, want, bytes.Equal) {
					t.Fatalf("read %q, want %q", got, want)
				}
			})
		})
	}
}

func TestFramingFindsInAnyInputOnlyFramesThatItCanWriteBack(t *testing.T) {
	for name, drawFraming := range tcpFramings {
		t.Run(name, func(t *testing.T) {
			property.Check(t, func(t *rapid.T) {
				framing, data := drawFraming(t), tcpBytes(0, 40).Draw(t, "data")
				frame, size, err := framing.Split(data, 0)
				if err != nil || size == 0 || size > len(data) {
					return
				}
				if _, err := framing.Append(nil, frame); err != nil || size < len(frame) {
					t.Fatalf("%q took %d bytes, and writing it returned %v", frame, size, err)
				}
			})
		})
	}
}
