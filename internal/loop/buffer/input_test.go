package buffer

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

func TestLentInputStaysIntactUntilRecycle(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		type loan struct{ lent, want []byte }
		var (
			in    Input
			model []byte
			loans []loan
		)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				p := someBytes(t, 19)
				in.Add(p)
				model = append(model, p...)
			},
			"skip": func(t *rapid.T) {
				left := rapid.IntRange(0, len(model)).Draw(t, "left")
				in.Skip(len(model) - left)
				model = model[len(model)-left:]
			},
			"borrow":  func(*rapid.T) { loans = append(loans, loan{in.Bytes(), model}) },
			"recycle": func(*rapid.T) { in.Recycle(); loans = nil },
			"share the pool": func(t *rapid.T) {
				b := Get(1 << rapid.IntRange(smallestBits, largestBits).Draw(t, "class"))
				clear(b.B[:cap(b.B)])
				b.Put()
			},
			"": func(t *rapid.T) {
				// Not through Bytes, which would make every buffer a lent one.
				if in.Len() != len(model) || !bytes.Equal(in.data[in.start:], model) {
					t.Fatalf("holds the wrong %d bytes, want %d", in.Len(), len(model))
				}
				for i, l := range loans {
					if !bytes.Equal(l.lent, l.want) {
						t.Fatalf("loan %d changed", i)
					}
				}
			},
		})
	})
}

func TestInputGivesBackTheMemoryOfALargeMessage(t *testing.T) {
	for _, left := range []int{0, 1} {
		var in Input
		in.Add(noise)
		in.Skip(len(noise) - left)
		if in.Recycle(); in.Cap() > keptInput || !bytes.Equal(in.Bytes(), noise[len(noise)-left:]) {
			t.Errorf("with %d bytes left it has %v in a buffer of %d", left, in.Bytes(), in.Cap())
		}
	}
}

func TestNearlyFullInputIsNotCopiedForEveryByte(t *testing.T) {
	var in Input
	in.Add(noise[:64<<10])
	moves := 0
	for range 1000 {
		in.Skip(1)
		if in.Add(noise[:1]); in.start == 0 {
			moves++
		}
	}
	if moves > 1 {
		t.Errorf("64 KiB were moved %d times to add 1,000 bytes", moves)
	}
}

func TestAdoptedBufferIsReadAndAddedToLikeAnyOther(t *testing.T) {
	var in Input
	in.Add([]byte("old"))
	loan := in.Bytes()
	in.Skip(len(loan))
	if in.Vacant() {
		t.Fatal("it is vacant while bytes are on loan")
	}
	in.Recycle()
	if !in.Vacant() {
		t.Fatal("it is not vacant after Recycle")
	}
	read := Append(nil, []byte("read"))
	first := &read.B[0]
	in.Adopt(read)
	in.Add([]byte(" more"))
	if got := in.Bytes(); string(got) != "read more" || &got[0] != first {
		t.Errorf("it holds %q, or a copy", got)
	}
}
