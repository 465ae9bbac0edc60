package http1

// Limits bounds what a client may send. Sizes include line endings, and zero
// allows nothing.
type Limits struct {
	RequestLine int // bytes in the request line
	HeaderBytes int // bytes in the fields and the empty line after them
	HeaderCount int // number of fields
}

// Span is a range of offsets into the buffer given to [Parser.Parse]. Unlike a
// slice, it stays true when the buffer moves.
type Span struct{ Start, End uint32 }

// Of returns the span's bytes, capped so that appending cannot overwrite head.
func (s Span) Of(head []byte) []byte { return head[s.Start:s.End:s.End] }

// In is Of for a head that was copied to a string.
func (s Span) In(head string) string { return head[s.Start:s.End] }

func span(start, end int) Span { return Span{uint32(start), uint32(end)} }

// Field is a header field. Value has no surrounding whitespace.
type Field struct{ Name, Value Span }

// Parser reads one request head. The zero value is ready, and the exported
// fields are meaningful once [Parser.Parse] has returned the head's length.
type Parser struct {
	Method Span
	Target Span
	// Path is still escaped. It is "*" for that target, empty for a CONNECT to
	// an authority, and may be empty, meaning "/", for an absolute target.
	Path Span
	// Query has no leading '?'.
	Query Span
	// Host is the target's authority if it has one, or else the Host field.
	Host Span

	Minor          int     // 0 or 1; later versions count as 1
	Fields         []Field // every field in order, Host included
	ContentLength  int64   // 0 without a body, -1 when chunked
	Close          bool    // the connection must end after the response
	ExpectContinue bool    // never set for HTTP/1.0

	state state
	seen  facts
	pos   int // the next byte to examine
	start int // where the request line, or later the field section, begins
	line  int // where the current field begins
	colon int // where the current field's name ends
}

// state is what the byte at pos belongs to. It moves down this list, except
// that a finished inValue returns to inName, which alone leads to complete.
type state uint8

const (
	inBlankLines state = iota
	inMethod
	inTarget
	inVersion
	inName
	inValue
	complete
)

// facts records what the head has shown so far.
type facts uint16

const (
	sawBareLF facts = 1 << iota
	sawEscape
	sawQuery
	sawAuthority
	sawHost
	sawLength
	sawChunked
	sawOtherCoding
	sawKeepAlive
	sawOtherExpectation
)

// maxSection keeps every offset within a Span, whatever the limits are.
const maxSection = 1 << 29

// Reset readies p for the next request, keeping the capacity of Fields.
func (p *Parser) Reset() {
	fields := p.Fields[:0]
	*p = Parser{}
	p.Fields = fields
}

// Parse reads the head at the start of buf and returns its length, or 0 if it
// needs more. Call it again with the same bytes and those that followed; the
// buffer may have moved. It resumes where it stopped, so the total work is
// linear. An error is an [*Error], after which p must be Reset.
func (p *Parser) Parse(buf []byte, lim *Limits) (n int, err error) {
	if p.state < inName {
		if err := p.parseRequestLine(buf, lim); err != nil || p.state < inName {
			return 0, err
		}
	}
	if p.state < complete {
		if err := p.parseFields(buf, lim); err != nil || p.state < complete {
			return 0, err
		}
	}
	return p.pos, nil
}

// window hides the bytes past the current section's limit, so that they cannot
// change the verdict by arriving early. full means that no more will fit.
func (p *Parser) window(buf []byte, limit int) (visible []byte, full bool) {
	if end := p.start + min(max(limit, 0), maxSection); end <= len(buf) {
		return buf[:end], true
	}
	return buf, false
}

// suspend notes where to resume, or fails with tooLong if the window is full.
func (p *Parser) suspend(s state, pos int, full bool, tooLong *Error) error {
	if full {
		return tooLong
	}
	p.state, p.pos = s, pos
	return nil
}
