package form

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"unicode"
)

const (
	maxParts = 1000
	// maxHeader bounds a part's header, and the text before the first part and after the last.
	// Package multipart would hold 10 MB of one.
	maxHeader = 16 << 10
	// parserBuffer is how far package multipart reads ahead.
	parserBuffer = 4 << 10
)

var (
	// ErrNoMoreParts follows the last part of a body that is complete.
	ErrNoMoreParts = errors.New("there are no more parts")

	errUnclosed   = errors.New("it ends before its closing boundary")
	errPartPassed = errors.New("server: a part was read after the loop over the parts had moved on")
)

// Reader reads a multipart body as it arrives, in constant memory.
type Reader struct {
	parser  *multipart.Reader
	body    boundedBody
	current *Part
	count   int
}

// Stream returns a reader of body, which may have up to limit bytes.
func (e Encoding) Stream(body io.Reader, limit int64) (*Reader, error) {
	if e.boundary == "" {
		return nil, refuse(http.StatusUnsupportedMediaType, "an upload's Content-Type must be %s", multipartForm)
	}
	return e.reader(body, limit), nil
}

func (e Encoding) reader(body io.Reader, limit int64) *Reader {
	r := &Reader{body: boundedBody{source: body, limit: limit, closing: "--" + e.boundary + "--"}}
	r.parser = multipart.NewReader(&r.body, e.boundary)
	return r
}

// Next skips the rest of the current part, and returns the one that follows.
func (r *Reader) Next() (*Part, error) {
	if r.current != nil {
		if _, err := io.Copy(io.Discard, r.current); err != nil {
			return nil, err
		}
		r.current = nil
	}
	r.body.headerEnd = r.body.read + maxHeader + parserBuffer
	raw, err := r.parser.NextPart()
	if err == io.EOF { //nolint:errorlint // package multipart wraps it for a body that is not complete
		return nil, r.finish()
	}
	if err != nil {
		return nil, r.explain(err)
	}
	r.body.headerEnd = 0
	r.count++
	if r.count > maxParts {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the form has more than %d parts", maxParts)
	}
	part := &Part{Name: raw.FormName(), Header: http.Header(raw.Header), raw: raw, reader: r}
	if part.Name == "" {
		return nil, malformed("part %d has no Content-Disposition with a name", r.count)
	}
	part.FileName, err = fileName(raw)
	if err != nil {
		return nil, err
	}
	r.current = part
	return part, nil
}

// finish reads to the body's end, so that the connection can be used again.
func (r *Reader) finish() error {
	if _, err := io.Copy(io.Discard, &r.body); err != nil && !errors.Is(err, errUnclosed) {
		return err
	}
	return ErrNoMoreParts
}

// explain prefers the body's own error, which package multipart may have wrapped or replaced.
func (r *Reader) explain(err error) error {
	switch cause := r.body.err; {
	case errors.Is(cause, errUnclosed):
		return malformed("%v", cause)
	case cause != nil && cause != io.EOF: //nolint:errorlint // a cancellation's cause may wrap it
		return cause
	}
	return malformed("%.200s", strings.TrimPrefix(err.Error(), "multipart: "))
}

// fileName leaves out folders, in the spelling of any system, and control characters.
func fileName(raw *multipart.Part) (string, error) {
	_, parameters, _ := mime.ParseMediaType(raw.Header.Get("Content-Disposition")) // FormName has parsed it
	sent := parameters["filename"]
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, sent[strings.LastIndexAny(sent, `/\`)+1:])
	if sent != "" && (name == "" || name == "." || name == "..") {
		return "", malformed("%.100q is not a file's name", sent)
	}
	return name, nil
}

// Part is one field or file.
type Part struct {
	Name, FileName string
	Header         http.Header
	raw            *multipart.Part
	reader         *Reader
}

func (p *Part) Read(b []byte) (int, error) {
	if p.reader.current != p {
		return 0, errPartPassed
	}
	n, err := p.raw.Read(b)
	if err != nil && err != io.EOF { //nolint:errorlint // only io.EOF itself is the end
		err = p.reader.explain(err)
	}
	return n, err
}

// boundedBody is what the parser reads. It ends with io.EOF only after the closing
// boundary, since package multipart takes a body that stops in a part's header for complete.
type boundedBody struct {
	source      io.Reader
	read, limit int64
	headerEnd   int64 // how far it may be read between parts; 0 within one
	closing     string
	tail        []byte // the last bytes read, as many as closing has
	err         error
}

func (b *boundedBody) Read(p []byte) (n int, err error) {
	if b.err == nil && b.headerEnd > 0 && b.read >= b.headerEnd {
		b.err = TooLarge("a part's header, or the text around the parts,", maxHeader)
	}
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.source.Read(p)
	b.read += int64(n)
	b.tail = append(b.tail, p[max(n-len(b.closing), 0):n]...)
	b.tail = b.tail[:copy(b.tail, b.tail[max(len(b.tail)-len(b.closing), 0):])]
	switch {
	case b.read > b.limit:
		n, b.err = 0, TooLarge("the request's body", b.limit)
	case b.err == io.EOF && string(b.tail) != b.closing: //nolint:errorlint // a cancellation's cause may wrap it
		b.err = errUnclosed
	}
	if n > 0 { // the parser may need no more than these
		return n, nil
	}
	return 0, b.err
}
