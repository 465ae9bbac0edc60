// Package deflate is what compressed responses and compressed WebSockets share: one compressor for each
// loop, and the loop's time for compressing.
package deflate

import (
	"bytes"

	"github.com/klauspost/compress/flate"
)

// PieceSize is the most that is compressed at once, which takes about half a millisecond.
const PieceSize = 64 << 10

// Compressor holds about 1 MB from its first use on, so no response or connection keeps one. Its zero value is ready.
type Compressor struct {
	writer *flate.Writer
	out    bytes.Buffer
}

// Piece lends the compressed form of plain until the next call. That refers to nothing before it, and
// ends with an empty stored block, so any number of pieces can be joined.
func (c *Compressor) Piece(plain []byte) []byte {
	// The level is valid, and a bytes.Buffer never fails.
	if c.writer == nil {
		c.writer, _ = flate.NewWriter(nil, flate.DefaultCompression)
	}
	c.out.Reset()
	c.writer.Reset(&c.out)
	_, _ = c.writer.Write(plain)
	_ = c.writer.Flush()
	return c.out.Bytes()
}
