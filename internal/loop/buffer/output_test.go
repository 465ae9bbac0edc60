package buffer

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

func TestOutputIsAQueueOfBytes(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var (
			out   Output
			model []byte
		)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				p := someBytes(t, 15)
				out.Add(p)
				model = append(model, p...)
			},
			"share": func(t *rapid.T) {
				p := someBytes(t, 15)
				out.AddShared(Share(p))
				model = append(model, p...)
			},
			"take": func(t *rapid.T) {
				n := rapid.IntRange(0, len(model)).Draw(t, "taken")
				if !bytes.Equal(out.MoveTo(nil, n), model[:n]) {
					t.Fatalf("MoveTo gave the wrong %d bytes", n)
				}
				model = model[n:]
			},
			"send": func(t *rapid.T) {
				room := rapid.IntRange(1, 16).Draw(t, "room")
				bufs, size := out.Peek(make([][]byte, 0, room))
				if len(bufs) > room || len(bufs) < room && size != min(len(model), room*chunkBytes) || !bytes.Equal(bytes.Join(bufs, nil), model[:size]) {
					t.Fatalf("Peek gave the wrong %d of %d bytes, in %d of %d pieces", size, len(model), len(bufs), room)
				}
				n := size - rapid.IntRange(0, size).Draw(t, "refused")
				out.Skip(n)
				model = model[n:]
			},
			"": func(t *rapid.T) {
				if out.Len() != len(model) {
					t.Fatalf("Len is %d, want %d", out.Len(), len(model))
				}
				pages := 0
				for c := out.head; c != nil; c = c.next {
					if c.shared == nil {
						pages++
					}
				}
				if out.CapWith(0) != pages*ChunkSize {
					t.Fatalf("it counts %d bytes for %d pages", out.CapWith(0), pages)
				}
				if len(model) == 0 && out != (Output{}) {
					t.Fatal("an empty queue holds memory")
				}
			},
		})
	})
}
