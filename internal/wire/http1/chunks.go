package http1

import "math"

const (
	// maxChunkLine bounds a chunk's size line, extensions included.
	maxChunkLine = 4 << 10
	// A chunk pays for chunkAllowance bytes of size line, and one more for each
	// byte of data. Only maxChunkDebt bytes may go unpaid, or a client could
	// stream endless framing while staying under the limit on the body.
	chunkAllowance = 32
	maxChunkDebt   = 16 << 10
)

// Trailer is a field sent after a chunked body.
type Trailer struct{ Name, Value string }

// Chunks decodes one chunked body. The zero value is ready.
type Chunks struct {
	// Trailers is whole once Done. It leaves out Content-Length,
	// Transfer-Encoding, Host and Trailer, which mean nothing after a body.
	Trailers []Trailer

	state  chunkState
	size   int64  // the size being read, then the data still to come
	used   int    // bytes of the size line, or of the trailer section
	debt   int    // size-line bytes that data has not paid for
	fields int    // trailers seen, dropped ones included
	text   []byte // the extensions or the trailer being read
	err    error
}

// chunkState is what the next byte must be. Each chunk runs from wantSize to
// wantDataLF, skipping wantExtension if it has none. A size of zero leads from
// wantSizeLF to the trailer states, which alternate until an empty line.
type chunkState uint8

const (
	wantSize chunkState = iota
	wantExtension
	wantSizeLF
	wantData
	wantDataCR
	wantDataLF
	wantTrailer
	wantTrailerLF
	wantNothing
)

// Reset readies c for another body. Trailers already handed out stay intact.
func (c *Chunks) Reset() { *c = Chunks{} }

// Done reports whether the body and its trailers have ended.
func (c *Chunks) Done() bool { return c.state == wantNothing }

// Next consumes a prefix of in: at most one run of up to limit body bytes, which
// it returns as a sub-slice of in, and all the framing on either side. It
// consumes nothing only when in is empty, c is Done, or data is next and limit
// is 0. An error is an [*Error]; it never comes with data, and lasts until Reset.
func (c *Chunks) Next(in []byte, limit int, lim *Limits) (data []byte, consumed int, err error) {
	start := c.skipFraming(in, lim)
	if c.err != nil {
		return nil, 0, c.err
	}
	if c.state != wantData || limit <= 0 || start == len(in) {
		return nil, start, nil
	}
	end := start + int(min(c.size, int64(limit), int64(len(in)-start)))
	c.size -= int64(end - start)
	if c.size == 0 {
		c.state = wantDataCR
	}
	// A bad byte after the data stays unconsumed, so the caller comes back for the error.
	return in[start:end:end], end + c.skipFraming(in[end:], lim), nil
}

// skipFraming consumes in up to data, the body's end or a bad byte.
func (c *Chunks) skipFraming(in []byte, lim *Limits) int {
	for i, b := range in {
		if c.err != nil || c.state == wantData || c.state == wantNothing {
			return i
		}
		c.err = c.step(b, lim)
		if c.err != nil {
			return i
		}
	}
	return len(in)
}

func (c *Chunks) step(b byte, lim *Limits) error {
	switch c.state {
	case wantDataCR:
		return c.expect(b, '\r', wantDataLF)
	case wantDataLF:
		return c.expect(b, '\n', wantSize)
	case wantTrailer, wantTrailerLF:
		return c.stepTrailer(b, lim)
	}
	c.used++
	if c.used > maxChunkLine || c.debt+c.used > maxChunkDebt {
		return errChunkOverhead
	}
	switch c.state {
	case wantSize:
		return c.stepSize(b)
	case wantExtension:
		return c.stepExtension(b)
	}
	paid := chunkAllowance + int(min(c.size, maxChunkDebt))
	c.debt, c.used = max(c.debt+c.used-paid, 0), 0
	if c.size == 0 {
		return c.expect(b, '\n', wantTrailer)
	}
	return c.expect(b, '\n', wantData)
}

func (c *Chunks) expect(got, want byte, next chunkState) error {
	if got != want {
		return errChunkEnding
	}
	c.state = next
	return nil
}

func (c *Chunks) stepSize(b byte) error {
	switch {
	case hexByte[b] && c.size <= math.MaxInt64>>4:
		// Letters have bit 6 set, and low bits nine short of their value.
		c.size = c.size<<4 | int64(b&0xf+b>>6*9)
	case c.used == 1:
		return errChunkSize
	case b == '\r':
		c.state = wantSizeLF
	case b == ';' || isSpace(b):
		c.state, c.text = wantExtension, append(c.text, b)
	default:
		return errChunkSize
	}
	return nil
}

func (c *Chunks) stepExtension(b byte) error {
	switch {
	case !isControl(b):
		c.text = append(c.text, b)
	case b == '\r' && validExtensions(trimSpace(c.text)): // some senders pad a size with spaces
		c.state, c.text = wantSizeLF, c.text[:0]
	default:
		return errChunkExtension
	}
	return nil
}

// validExtensions checks text without control bytes against RFC 9112, section 7.1.1.
func validExtensions(b []byte) bool {
	for i := 0; i < len(b); {
		i = skipSpace(b, i)
		if i == len(b) || b[i] != ';' {
			return false
		}
		name := skipSpace(b, i+1)
		i = skipToken(b, name)
		if i == name {
			return false
		}
		if sign := skipSpace(b, i); sign < len(b) && b[sign] == '=' {
			value := skipSpace(b, sign+1)
			i = max(skipToken(b, value), skipQuoted(b, value))
			if i == value {
				return false
			}
		}
	}
	return true
}

// skipQuoted returns the index after the quoted string at start, or start if there is none.
func skipQuoted(b []byte, start int) int {
	if start == len(b) || b[start] != '"' {
		return start
	}
	for i := start + 1; i < len(b); i++ {
		switch b[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return start
}

func (c *Chunks) stepTrailer(b byte, lim *Limits) error {
	c.used++
	if c.used > lim.HeaderBytes {
		return errFieldsTooLarge
	}
	switch {
	case c.state == wantTrailerLF && len(c.text) == 0:
		return c.expect(b, '\n', wantNothing)
	case c.state == wantTrailerLF:
		if err := c.expect(b, '\n', wantTrailer); err != nil {
			return err
		}
		return c.addTrailer(lim)
	case isControl(b):
		return c.expect(b, '\r', wantTrailerLF)
	}
	c.text = append(c.text, b)
	return nil
}

func (c *Chunks) addTrailer(lim *Limits) error {
	line := c.text
	c.text = c.text[:0]
	colon := skipToken(line, 0)
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return errFieldName
	}
	c.fields++
	if c.fields > lim.HeaderCount {
		return errTooManyFields
	}
	name := line[:colon]
	for _, barred := range [...]string{"content-length", "transfer-encoding", "host", "trailer"} {
		if EqualFold(name, barred) {
			return nil
		}
	}
	c.Trailers = append(c.Trailers, Trailer{string(name), string(trimSpace(line[colon+1:]))})
	return nil
}
