package compress

// A compressor holds about 1 MB, so a response cannot keep one. Its body is instead cut into pieces, which the loop's
// compressor makes into blocks that refer to nothing before them. Together they are one gzip member or one zstd frame.

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/rota/rota/server/internal/deflate"
)

// coding is a value of Content-Encoding.
type coding string

const (
	identity   coding = "identity"
	gzipCoding coding = "gzip"
	zstdCoding coding = "zstd"
)

const (
	// pieceSize is the most that is compressed at once. It is one block of zstd.
	pieceSize = deflate.PieceSize
	// A piece that is shorter than minCompressed would not shrink, and is stored.
	minCompressed = 64

	gzipHeader   = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" // RFC 1952, section 2.3: deflate, and no name or time
	syncMarker   = "\x00\x00\x00\xff\xff"                     // an empty block, without which Go's reader holds back what precedes it
	lastDeflated = "\x03\x00"                                 // an empty final block
	zstdHeader   = "\x28\xb5\x2f\xfd\x04\x38"                 // RFC 8878, section 3.1.1: a checksum, and a window of 128 KiB
	lastZstd     = "\x01\x00\x00"                             // an empty last block
)

// envelope is all that a response keeps between its pieces.
type envelope struct {
	coding coding
	begun  bool
	size   uint32 // of the plain bytes, as gzip counts it
	crc    uint32
	digest xxhash.Digest
}

func (e *envelope) appendStart(out []byte) []byte {
	if e.begun {
		return out
	}
	e.begun = true
	if e.coding == gzipCoding {
		return append(out, gzipHeader...)
	}
	e.digest.Reset()
	return append(out, zstdHeader...)
}

// note follows appendStart, for each piece.
func (e *envelope) note(plain []byte) {
	if e.coding == gzipCoding {
		e.size, e.crc = e.size+uint32(len(plain)), crc32.Update(e.crc, crc32.IEEETable, plain)
	} else {
		_, _ = e.digest.Write(plain) // it cannot fail
	}
}

func (e *envelope) appendEnd(out []byte) []byte {
	le := binary.LittleEndian
	if e.coding == gzipCoding {
		return le.AppendUint32(le.AppendUint32(append(out, lastDeflated...), e.crc), e.size)
	}
	return le.AppendUint32(append(out, lastZstd...), uint32(e.digest.Sum64()))
}

// compressors makes each of its two on first use.
type compressors struct {
	deflate *deflate.Compressor
	zstd    *zstd.Encoder
	out     bytes.Buffer
}

// blocks lends the compressed form of one piece, which is not empty, until the next call. It ends on a byte's boundary.
func (c *compressors) blocks(kind coding, plain []byte) []byte {
	c.out.Reset()
	switch size := len(plain); {
	case size < minCompressed && kind == gzipCoding:
		c.out.Write([]byte{0, byte(size), 0, ^byte(size), 0xff}) // RFC 1951, section 3.2.4
		c.out.Write(plain)
		c.out.WriteString(syncMarker)
	case size < minCompressed:
		c.out.Write([]byte{byte(size << 3), byte(size >> 5), 0}) // RFC 8878, section 3.1.1.2
		c.out.Write(plain)
	case kind == gzipCoding:
		return c.deflate.Piece(plain)
	default:
		return c.zstdBlock(plain)
	}
	return c.out.Bytes()
}

// zstdBlock takes the one block out of a frame, since some clients stop at the end of the first frame. That block can follow
// any other, as the encoder repeats an offset only once the block has set all three. The frame's checksum would show if it did not.
func (c *compressors) zstdBlock(plain []byte) []byte {
	if c.zstd == nil {
		c.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), // the options are valid
			zstd.WithWindowSize(2*pieceSize), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true))
	}
	const overhead, lastBlockBit = 32, 1
	c.out.Grow(len(plain) + overhead)
	frame := c.zstd.EncodeAll(plain, c.out.AvailableBuffer())
	var header zstd.Header
	block, _ := header.DecodeAndStrip(frame) // it was just made
	block[0] &^= lastBlockBit
	return block
}
