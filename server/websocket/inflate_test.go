package websocket

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/wsdeflate"
)

// meter is a pacer that keeps count.
type meter struct{ mostWork, mostMemory int }

func (m *meter) worked(bytes int) error { m.mostWork = max(m.mostWork, bytes); return nil }
func (m *meter) grow(bytes int) error   { m.mostMemory = max(m.mostMemory, bytes); return nil }

// arrived returns data as if its first cut bytes had come in earlier fragments.
func arrived(data []byte, cut int) received {
	r := received{earlier: data[:cut], masked: slices.Clone(data[cut:]), mask: [4]byte{1, 2, 3, 4}}
	ws.Cipher(r.masked, r.mask, 0)
	return r
}

func TestInflatingIsInShortStepsAndBoundedMemory(t *testing.T) {
	const limit = 1 << 20
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"at the limit":       {wsdeflate.Deflate(make([]byte, limit)), nil},
		"a bomb":             {wsdeflate.Deflate(make([]byte, 16*limit)), errTooLarge},
		"empty final blocks": {[]byte(strings.Repeat("\x03\x00", limit/2)), errEmptyBlocks},
		"empty blocks":       {[]byte(strings.Repeat("\x00"+syncTail, limit/5) + "\x00"), nil},
	} {
		var m meter
		out, err := inflate(inflation{received: received{earlier: c.data}, whole: true, limit: limit}, &m)
		if !errors.Is(err, c.want) || cap(out.B) > limit || m.mostMemory > limit+inflaterSize || m.mostWork > 32<<10 {
			t.Errorf("%s: got %v, a buffer of %d and %+v", name, err, cap(out.B), m)
		}
		if cap(out.B) > 64<<10 && m.mostMemory < cap(out.B) {
			t.Errorf("%s: only %d bytes of %d were counted", name, m.mostMemory, cap(out.B))
		}
	}
}

// FuzzInflate takes its input for a compressed message, and then for a plain one, and compares with the standard library.
func FuzzInflate(f *testing.F) {
	f.Add([]byte("\xf2\x48\xcd\xc9\xc9\x07\x00"), uint16(3), true)
	f.Add([]byte("\xf3\x48\xcd\xc9\xc9\x07\x00\xf2\x00\x11\x00\x00"), uint16(7), false)
	f.Add([]byte(strings.Repeat("é€😀", 200)), uint16(1025), true)
	f.Add(wsdeflate.Deflate(make([]byte, 5000)), uint16(9), true)
	f.Fuzz(func(t *testing.T, data []byte, at uint16, text bool) {
		const limit = 4 << 10
		run := func(data []byte, whole bool) ([]byte, error) {
			out, err := inflate(inflation{received: arrived(data, int(at)%(len(data)+1)), whole: whole, text: text, limit: limit}, new(meter))
			defer out.Put()
			return slices.Clone(out.B), err
		}
		got, err := run(data, true)
		if _, early := run(data[:int(at)%(len(data)+1)], false); early != nil && err == nil {
			t.Fatalf("its start was refused with %v, and the whole was not", early)
		}
		if err == nil && len(data) > 0 {
			want, wantErr := io.ReadAll(flate.NewReader(strings.NewReader(string(data) + syncTail + finalBlock))) // up to the first final block
			if wantErr != nil || !bytes.HasPrefix(got, want) || len(got) > limit || text && !utf8.Valid(got) {
				t.Fatalf("got %q, want %q, %v", got, want, wantErr)
			}
		}

		valid := len(data) <= limit && (!text || utf8.Valid(data))
		if got, err := run(wsdeflate.Deflate(data), true); (err == nil) != valid || valid && !bytes.Equal(got, data) {
			t.Fatalf("it came back as %q, %v", got, err)
		}
		r := arrived(data, int(at)%(len(data)+1))
		if n, ok := r.validTextFrom(0); ok && (n < len(data)-3 || !utf8.Valid(data[:n])) || utf8.Valid(data) != (ok && n == len(data)) {
			t.Fatalf("as text, it gave %d and %v", n, ok)
		}
	})
}
