// Package buffer holds a connection's bytes, in and out, in pooled memory whose
// size follows what is in it.
package buffer

import (
	"math/bits"
	"sync"
)

// Pooled capacities are the powers of two in this range. Larger buffers are
// rare, and left to the garbage collector.
const (
	smallestBits = 10
	largestBits  = 18
)

// MostPooled is the size of the largest buffer that is reused.
const MostPooled = 1 << largestBits

var pools [largestBits + 1]sync.Pool

// Bytes is a pooled slice.
type Bytes struct{ B []byte }

// Get returns an empty buffer with room for size bytes, and less than twice that above 1 KiB.
func Get(size int) *Bytes {
	class := bits.Len(uint(max(size, 1<<smallestBits) - 1))
	if class <= largestBits {
		if b, ok := pools[class].Get().(*Bytes); ok {
			return b
		}
	}
	return &Bytes{make([]byte, 0, 1<<class)}
}

// Put gives b back. Nothing may refer to its bytes afterwards.
func (b *Bytes) Put() {
	if class := bits.Len(uint(cap(b.B) - 1)); class <= largestBits {
		b.B = b.B[:0]
		pools[class].Put(b)
	}
}

// Append returns b with p added, in a larger buffer if need be. b may be nil.
func Append(b *Bytes, p []byte) *Bytes {
	if b == nil {
		b = Get(len(p))
	} else if old := b; len(b.B)+len(p) > cap(b.B) {
		b = Get(len(old.B) + len(p))
		b.B = append(b.B, old.B...)
		old.Put()
	}
	b.B = append(b.B, p...)
	return b
}

// Len returns the number of bytes in b, which may be nil.
func (b *Bytes) Len() int {
	if b == nil {
		return 0
	}
	return len(b.B)
}
