package buffer

import "sync"

// ChunkSize is the memory that one piece of an [Output] takes.
const ChunkSize = 4 << 10

const chunkBytes = ChunkSize - 24

// chunk fills its size class exactly. The pointer comes first, so that the
// garbage collector does not scan the bytes.
type chunk struct {
	next       *chunk
	start, end int32
	bytes      [chunkBytes]byte
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// Output is a queue of bytes in fixed-size chunks. Its zero value is empty, and
// an empty one holds no memory.
type Output struct {
	head, tail *chunk
	size       int
}

// Len returns the number of queued bytes.
func (out *Output) Len() int { return out.size }

// InOnePiece reports whether it holds bytes, all in one chunk.
func (out *Output) InOnePiece() bool { return out.head != nil && out.head == out.tail }

// CapWith returns the memory that it would hold with n more bytes.
func (out *Output) CapWith(n int) int {
	if n += out.size; out.head != nil {
		n += int(out.head.start)
	}
	return (n + chunkBytes - 1) / chunkBytes * ChunkSize
}

// Add appends a copy of p.
func (out *Output) Add(p []byte) {
	out.size += len(p)
	for len(p) > 0 {
		last := out.tail
		if last == nil || int(last.end) == len(last.bytes) {
			last = out.extend()
		}
		n := copy(last.bytes[last.end:], p)
		last.end += int32(n)
		p = p[n:]
	}
}

func (out *Output) extend() *chunk {
	c := chunks.Get().(*chunk)
	if out.tail == nil {
		out.head = c
	} else {
		out.tail.next = c
	}
	out.tail = c
	return c
}

// Peek appends the oldest pieces to bufs, as far as its capacity goes, and returns it and their size.
func (out *Output) Peek(bufs [][]byte) (_ [][]byte, size int) {
	for c := out.head; c != nil && len(bufs) < cap(bufs); c = c.next {
		bufs, size = append(bufs, c.bytes[c.start:c.end]), size+int(c.end-c.start)
	}
	return bufs, size
}

// Skip drops the oldest n bytes.
func (out *Output) Skip(n int) {
	out.size -= n
	for n > 0 {
		c := out.head
		if held := int(c.end - c.start); n < held {
			c.start += int32(n)
			return
		}
		n -= int(c.end - c.start)
		if out.head = c.next; out.head == nil {
			out.tail = nil
		}
		c.next, c.start, c.end = nil, 0, 0
		chunks.Put(c)
	}
}
