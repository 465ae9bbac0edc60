package buffer

import "io"

const copySize = 32 << 10

// Copy is [io.Copy] through a pooled buffer, for a ReadFrom method: it never calls dst's own.
func Copy(dst io.Writer, src io.Reader) (int64, error) {
	scratch := Get(copySize)
	defer scratch.Put()
	return io.CopyBuffer(struct{ io.Writer }{dst}, src, scratch.B[:copySize])
}
