package compress

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/rota/rota/server/internal/exchange"

	"github.com/rota/rota/server/internal/deflate"
)

func decoder(name string, from io.Reader) (io.Reader, error) {
	switch coding(name) {
	case gzipCoding:
		r, err := gzip.NewReader(from)
		if err == nil {
			r.Multistream(false)
		}
		return r, err
	case zstdCoding:
		return zstd.NewReader(from, zstd.WithDecoderConcurrency(1))
	default:
		return from, nil
	}
}

// prose has runs, short periods and noise, which lead a compressor to each kind of block and offset.
func prose(random *rand.Rand, size int) []byte {
	var text []byte
	for len(text) < size {
		word := fmt.Appendf(nil, "%x", random.Uint64())[:1+random.IntN(9)]
		text = append(text, bytes.Repeat(word, 1+random.IntN(1<<random.IntN(7)))...)
	}
	return text[:size]
}

func roundTrip(t *testing.T, shared *compressors, pieces [][]byte) {
	t.Helper()
	for _, kind := range []coding{gzipCoding, zstdCoding} {
		body := envelope{coding: kind}
		out := body.appendStart(nil)
		for _, piece := range pieces {
			body.note(piece)
			out = append(out, shared.blocks(kind, piece)...)
		}
		from, err := decoder(string(kind), bytes.NewReader(body.appendEnd(out)))
		if err != nil {
			t.Fatal(kind, err)
		}
		if got, err := io.ReadAll(from); err != nil || !bytes.Equal(got, bytes.Join(pieces, nil)) {
			t.Fatalf("%s: %d bytes came back, and %v", kind, len(got), err)
		}
	}
}

func TestPiecesThatAreCompressedApartDecodeAsOneStream(t *testing.T) {
	random, shared := rand.New(rand.NewPCG(1, 2)), &compressors{deflate: new(deflate.Compressor)}
	roundTrip(t, shared, [][]byte{prose(random, pieceSize), make([]byte, pieceSize), prose(random, pieceSize)})
	for range 200 {
		pieces := make([][]byte, random.IntN(8))
		for i := range pieces {
			pieces[i] = prose(random, 1+random.IntN(1<<random.IntN(17)))
		}
		roundTrip(t, shared, pieces)
	}
}

func FuzzPieces(f *testing.F) {
	f.Add(prose(rand.New(rand.NewPCG(3, 4)), 2000), uint16(300))
	shared := &compressors{deflate: new(deflate.Compressor)}
	f.Fuzz(func(t *testing.T, text []byte, size uint16) {
		var pieces [][]byte
		for ; len(text) > 0; text = text[len(pieces[len(pieces)-1]):] {
			pieces = append(pieces, text[:min(len(text), int(size)+1)])
		}
		roundTrip(t, shared, pieces)
	})
}

var choices = map[string]coding{
	"": identity, "br, deflate": identity, "gzipped": identity, "gzip": gzipCoding, "X-GZIP": gzipCoding,
	"gzip, deflate, br, zstd": zstdCoding, "*": zstdCoding, "*;q=0": identity, "zstd;q=0, *": gzipCoding, "*, zstd ; Q=0.000": gzipCoding,
	"gzip;q=0.8,zstd;q=0.5": gzipCoding, "gzip;q=0": identity, "gzip;q=0.5, identity": identity, "gzip;q=0.1, identity;q=0": gzipCoding,
	"gzip;q=NaN": identity, "gzip;q=x": identity, "gzip;q=9, zstd": zstdCoding, "identity;q=0": identity,
}

func TestTheCodingWithTheGreatestWeightIsChosen(t *testing.T) {
	for accepted, want := range choices {
		if got := choose(accepted); got != want {
			t.Errorf("%q: got %s, want %s", accepted, got, want)
		}
	}
}

func FuzzAcceptEncoding(f *testing.F) {
	for accepted := range choices {
		f.Add(accepted)
	}
	f.Fuzz(func(t *testing.T, accepted string) {
		chosen := choose(accepted)
		if weight := exchange.CodingWeight(accepted, string(chosen)); weight > 1 || chosen != identity && weight <= 0 {
			t.Errorf("%s has the weight %v", chosen, weight)
		}
	})
}
