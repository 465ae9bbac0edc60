package http1

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// ErrResponse is matched by each error of a [ResponseReader].
var ErrResponse = errors.New("malformed HTTP response")

var (
	errNotHTTP         = badResponse("it does not begin with an HTTP/1 status line")
	errHeadTooLarge    = badResponse("its head is too large")
	errResponseFields  = badResponse("it has too many fields")
	errResponseField   = badResponse("a field has no valid name")
	errResponseValue   = badResponse("a field's value has a control byte")
	errResponseLength  = badResponse("its Content-Length is not one number")
	errResponseCoding  = badResponse("it has a transfer coding other than chunked")
	errResponseVersion = badResponse("it is HTTP/1.0, and has a transfer coding")
)

func badResponse(reason string) error { return fmt.Errorf("%w: %s", ErrResponse, reason) }

// Part is what a [ResponseReader] has come to.
type Part uint8

// The parts.
const (
	NoPart Part = iota // yet
	Head               // interim or final
	Body               // some of it
)

// ResponseReader reads the responses of one connection. It accepts what real servers send: HTTP/1.0, bare
// line feeds, folded lines, space before a colon, and a body that ends with the connection. The way
// that the network splits the bytes never changes what it finds. The zero value is ready.
type ResponseReader struct {
	// Bodiless is for the responses to HEAD.
	Bodiless bool

	// These describe the last head.
	Status, Minor int
	Fields        []Field
	Length        int64         // what Content-Length says, or -1
	Close         bool          // no response follows this one
	KeepAlive     time.Duration // how long the server keeps an idle connection, or 0 if it does not say

	framing framing
	left    int64 // of a body with a length
	chunks  Chunks
	partial []byte // the start of a head
	blank   int    // line endings before it
}

type framing uint8

const (
	inHead framing = iota
	byLength
	byChunks
	byClose
	finished
)

// Done reports whether a final response has ended. The next call of Next begins another.
func (r *ResponseReader) Done() bool { return r.framing == finished }

// EndsWithConnection reports whether the body that has begun is whole when the connection closes in order.
func (r *ResponseReader) EndsWithConnection() bool { return r.framing == byClose }

// Trailers returns those of a response that is done.
func (r *ResponseReader) Trailers() []Trailer { return r.chunks.Trailers }

// Held returns the memory that r holds for a head that has partly arrived.
func (r *ResponseReader) Held() int { return cap(r.partial) }

// Next consumes n bytes of in, which must not be empty. data is a head, which Fields point into, or
// some of a body, and is on loan until the next call. An error ends the reader's use.
func (r *ResponseReader) Next(in []byte, lim *Limits) (part Part, data []byte, n int, err error) {
	switch r.framing {
	case byLength:
		n = int(min(int64(len(in)), r.left))
		r.left -= int64(n)
		if r.left == 0 {
			r.framing = finished
		}
		return Body, in[:n], n, nil
	case byClose:
		return Body, in, len(in), nil
	case byChunks:
		return r.nextChunk(in, lim)
	default:
		r.framing = inHead
		return r.nextHead(in, lim)
	}
}

func (r *ResponseReader) nextChunk(in []byte, lim *Limits) (part Part, data []byte, n int, err error) {
	data, n, err = r.chunks.Next(in, len(in), lim)
	if err != nil {
		return NoPart, nil, 0, badResponse(err.Error())
	}
	if r.chunks.Done() {
		r.framing = finished
	}
	if len(data) == 0 {
		return NoPart, nil, n, nil
	}
	return Body, data, n, nil
}

const versionPrefix = "HTTP/1."

func (r *ResponseReader) nextHead(in []byte, lim *Limits) (part Part, head []byte, n int, err error) {
	if len(r.partial) == 0 && (in[0] == '\r' || in[0] == '\n') { // some servers end a body with a spare line break
		const mostBlank = 8
		r.blank++
		if r.blank > mostBlank {
			err = errNotHTTP
		}
		return NoPart, nil, 1, err
	}
	kept := len(r.partial)
	head = in[:min(len(in), lim.HeaderBytes-kept)]
	if kept > 0 {
		r.partial = append(r.partial, head...)
		head = r.partial
	} else if end := r.parsePlain(head, lim); end > 0 {
		r.blank = 0
		return Head, head[:end], end, r.interpret(head)
	}
	// Another protocol may never send the end of a line.
	if start := min(len(head), len(versionPrefix)); string(head[:start]) != versionPrefix[:start] {
		return NoPart, nil, 0, errNotHTTP
	}
	end := headEnd(head, max(kept-len("\n\r"), 0))
	switch {
	case end > 0:
		head, r.partial, r.blank = head[:end], nil, 0
		head, err = r.parseHead(head, lim)
		return Head, head, end - kept, err
	case len(head) >= lim.HeaderBytes:
		return NoPart, nil, 0, errHeadTooLarge
	case kept == 0:
		r.partial = bytes.Clone(head)
	}
	return NoPart, nil, len(in), nil
}

// parsePlain reads the usual head in one pass, and returns its size. It returns 0 for one that is odd, wrong or not all there.
func (r *ResponseReader) parsePlain(b []byte, lim *Limits) int {
	endsLine := func(i int) bool { return i+1 < len(b) && b[i] == '\r' && b[i+1] == '\n' }
	status, fields := b[:skipText(b, 0)], r.Fields[:0]
	for end := len(status); endsLine(end); {
		start := end + len("\r\n")
		if endsLine(start) && bytes.HasPrefix(status, []byte(versionPrefix)) && r.parseStatus(status) == nil {
			r.Fields = fields
			return start + len("\r\n")
		}
		colon := skipToken(b, start)
		if colon == start || colon == len(b) || b[colon] != ':' || len(fields) >= lim.HeaderCount {
			break
		}
		end = skipText(b, colon)
		value := skipSpace(b[:end], colon+1)
		fields = append(fields, Field{span(start, colon), span(value, value+len(trimSpace(b[value:end])))})
	}
	return 0
}

// headEnd returns the index after the first empty line from this index on, or 0.
func headEnd(b []byte, from int) int {
	for {
		i := bytes.IndexByte(b[from:], '\n')
		if i < 0 {
			return 0
		}
		from += i + 1
		switch rest := b[from:]; {
		case len(rest) > 0 && rest[0] == '\n':
			return from + 1
		case len(rest) > 1 && rest[0] == '\r' && rest[1] == '\n':
			return from + 2
		}
	}
}

// lineAt returns where the text of the line at start ends, and where the next line begins.
func lineAt(head []byte, start int) (end, next int) {
	next = start + bytes.IndexByte(head[start:], '\n') + 1
	end = next - 1
	if end > start && head[end-1] == '\r' {
		end--
	}
	return end, next
}

// parseHead returns a copy of head if it has to join folded lines.
func (r *ResponseReader) parseHead(head []byte, lim *Limits) ([]byte, error) {
	end, start := lineAt(head, 0)
	if err := r.parseStatus(head[:end]); err != nil {
		return nil, err
	}
	r.Fields = r.Fields[:0]
	for copied := false; ; {
		end, next := lineAt(head, start)
		if end == start {
			return head, r.interpret(head)
		}
		for isSpace(head[next]) {
			if !copied {
				head, copied = bytes.Clone(head), true
			}
			head[end], head[next-1] = ' ', ' '
			end, next = lineAt(head, next)
		}
		if len(r.Fields) >= lim.HeaderCount {
			return nil, errResponseFields
		}
		if err := r.addField(head[:end], start); err != nil {
			return nil, err
		}
		start = next
	}
}

func (r *ResponseReader) parseStatus(line []byte) error {
	const minorAt = len(versionPrefix)
	if len(line) < len("HTTP/1.1 200") || !isDigit(line[minorAt]) || line[minorAt+1] != ' ' {
		return errNotHTTP
	}
	code := bytes.TrimLeft(line[minorAt+1:], " ")
	if len(code) < 3 || len(code) > 3 && code[3] != ' ' || code[0] == '0' || !isDigit(code[0]) || !isDigit(code[1]) || !isDigit(code[2]) {
		return errNotHTTP
	}
	r.Minor, r.Status = int(line[minorAt]-'0'), int(code[0]-'0')*100+int(code[1]-'0')*10+int(code[2]-'0')
	return nil
}

// addField takes the field from start to the end of b.
func (r *ResponseReader) addField(b []byte, start int) error {
	nameEnd := skipToken(b, start)
	colon := skipSpace(b, nameEnd)
	if nameEnd == start || colon == len(b) || b[colon] != ':' {
		return errResponseField
	}
	for i := skipText(b, colon); i < len(b); i = skipText(b, i+1) {
		if b[i] != '\t' {
			return errResponseValue
		}
	}
	value := skipSpace(b, colon+1)
	r.Fields = append(r.Fields, Field{span(start, nameEnd), span(value, value+len(trimSpace(b[value:])))})
	return nil
}

// interpret decides how the body ends, by section 6.3 of RFC 9112.
func (r *ResponseReader) interpret(head []byte) error {
	var p Parser // for its reading of the fields that requests have too
	r.KeepAlive = 0
	for _, f := range r.Fields {
		switch name, value := f.Name.Of(head), f.Value.Of(head); {
		case EqualFold(name, "content-length"):
			if p.setLength(value) != nil {
				return errResponseLength
			}
		case EqualFold(name, "connection"):
			p.setConnection(value)
		case EqualFold(name, "transfer-encoding") && !EqualFold(value, "identity"):
			if p.setCodings(value) != nil || p.seen&sawOtherCoding != 0 {
				return errResponseCoding
			}
		case EqualFold(name, "keep-alive"):
			r.KeepAlive = keepAliveTimeout(value)
		}
	}
	chunked, sized := p.seen&sawChunked != 0, p.seen&sawLength != 0
	r.Length, r.Close, r.chunks = -1, p.Close || r.Minor == 0 && p.seen&sawKeepAlive == 0 || chunked && sized, Chunks{}
	if sized && !chunked {
		r.Length = p.ContentLength
	}
	switch {
	case r.Status == http.StatusSwitchingProtocols:
		r.framing, r.Close = finished, true
	case r.Status < http.StatusOK:
	case r.Bodiless || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified || r.Length == 0:
		r.framing = finished
	case chunked && r.Minor == 0:
		return errResponseVersion
	case chunked:
		r.framing = byChunks
	case sized:
		r.framing, r.left = byLength, r.Length
	default:
		r.framing, r.Close = byClose, true
	}
	return nil
}

func keepAliveTimeout(list []byte) time.Duration {
	for len(list) > 0 {
		var item []byte
		item, list = nextItem(list)
		if name, value, _ := bytes.Cut(item, []byte("=")); EqualFold(name, "timeout") {
			seconds, _ := strconv.ParseUint(string(value), 10, 16) // 0 if it is no number
			return time.Duration(seconds) * time.Second
		}
	}
	return 0
}
