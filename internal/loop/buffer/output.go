package buffer

import "sync"

// ChunkSize is the memory that one piece of an [Output] takes, unless it is shared.
const ChunkSize = 4 << 10

const chunkBytes = ChunkSize - 64

// chunk is one piece of a queue. Its bytes are a page's, or else shared.
type chunk struct {
	next   *chunk
	bytes  []byte
	shared *Shared
	start  int
	pages  int // how many have been queued, up to and including this chunk
}

// page fills its size class exactly, with the allocator's header. The pointers
// come first, so that the garbage collector does not scan the bytes.
type page struct {
	chunk
	array [chunkBytes]byte
}

var pages = sync.Pool{New: func() any {
	p := new(page)
	p.bytes = p.array[:0]
	return &p.chunk
}}

// Output is a queue of bytes in chunks. Its zero value is empty, and
// an empty one holds no memory.
type Output struct {
	head, tail *chunk
	size       int
}

// Len returns the number of queued bytes.
func (out *Output) Len() int { return out.size }

// IsShort reports whether it holds from 1 to most bytes, which begin in a chunk of its own.
func (out *Output) IsShort(most int) bool {
	return out.head != nil && out.size <= most && out.head.shared == nil
}

// PeekAll returns all the bytes in one piece. If they had to be copied for that, the caller puts joined back.
func (out *Output) PeekAll() (all []byte, joined *Bytes) {
	if c := out.head; c != nil && c == out.tail {
		return c.bytes[c.start:], nil
	}
	joined = Get(out.size)
	for c := out.head; c != nil; c = c.next {
		joined.B = append(joined.B, c.bytes[c.start:]...)
	}
	return joined.B, joined
}

// CapWith returns the memory of its own that it would hold with n more bytes.
func (out *Output) CapWith(n int) int {
	held := 0
	if out.head != nil {
		held = out.tail.pages - out.head.pages
		if out.head.shared == nil {
			held++
		}
		n = max(n-out.tail.room(), 0)
	}
	return (held + (n+chunkBytes-1)/chunkBytes) * ChunkSize
}

func (c *chunk) room() int { return cap(c.bytes) - len(c.bytes) }

// Add appends a copy of p.
func (out *Output) Add(p []byte) {
	out.size += len(p)
	if last := out.tail; last != nil && len(p) <= last.room() {
		n := len(last.bytes)
		last.bytes = last.bytes[:n+len(p)]
		copy(last.bytes[n:], p)
		return
	}
	for len(p) > 0 {
		if out.tail == nil || out.tail.room() == 0 {
			out.link(pages.Get().(*chunk), 1)
		}
		last := out.tail
		n := min(len(p), last.room())
		last.bytes = append(last.bytes, p[:n]...)
		p = p[n:]
	}
}

// AddShared appends s without copying it.
func (out *Output) AddShared(s *Shared) {
	if n := len(s.bytes); n > 0 {
		s.retain()
		out.size += n
		out.link(&chunk{bytes: s.bytes[:n:n], shared: s}, 0)
	}
}

func (out *Output) link(c *chunk, pages int) {
	if out.tail == nil {
		out.head, c.pages = c, pages
	} else {
		out.tail.next, c.pages = c, out.tail.pages+pages
	}
	out.tail = c
}

// Peek appends the oldest pieces to bufs, as far as its capacity goes, and returns it and their size.
// It cuts a shared piece at what that many chunks would hold, which bounds the time to send them.
func (out *Output) Peek(bufs [][]byte) (_ [][]byte, size int) {
	most := (cap(bufs) - len(bufs)) * chunkBytes
	for c := out.head; c != nil && len(bufs) < cap(bufs) && size < most; c = c.next {
		piece := c.bytes[c.start:min(len(c.bytes), c.start+most-size)]
		bufs, size = append(bufs, piece), size+len(piece)
	}
	return bufs, size
}

// MoveTo removes the oldest n bytes, which it must have, and appends them to dst.
func (out *Output) MoveTo(dst []byte, n int) []byte {
	for c, end := out.head, len(dst)+n; len(dst) < end; c = c.next {
		piece := c.bytes[c.start:]
		dst = append(dst, piece[:min(len(piece), end-len(dst))]...)
	}
	out.Skip(n)
	return dst
}

// Skip drops the oldest n bytes.
func (out *Output) Skip(n int) {
	out.size -= n
	for n > 0 {
		c := out.head
		held := len(c.bytes) - c.start
		if n < held {
			c.start += n
			return
		}
		n -= held
		out.head = c.next
		if out.head == nil {
			out.tail = nil
		}
		c.release()
	}
}

func (c *chunk) release() {
	if c.shared != nil {
		c.shared.release()
		return
	}
	c.next, c.bytes, c.start = nil, c.bytes[:0], 0
	pages.Put(c)
}
