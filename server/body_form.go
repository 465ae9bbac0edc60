package server

import (
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/form"
)

// ReadForm awaits the whole body, as BorrowBody does, and returns the fields of a form that is URL-encoded or
// multipart. The query is not among them. A body of another type gives a [*StatusError] of 415, and one that is
// malformed or has a file gives 400. For files, use [Request.Parts].
func (r *Request) ReadForm() (url.Values, error) {
	if r.ContentLength() == 0 && r.Header("Content-Type") == "" {
		_, err := r.BorrowBody() // which knows whether the handler has returned
		return url.Values{}, err
	}
	encoding, err := r.formEncoding()
	if err != nil {
		return nil, err
	}
	body, err := r.BorrowBody()
	if err != nil {
		return nil, err
	}
	if len(body) == 0 {
		if fields, err := r.parsedForm(); len(fields) > 0 || err != nil {
			return fields, err
		}
	}
	return encoding.Decode(body)
}

// parsedForm returns the fields, if any, that net/http middleware has used up the body for.
func (r *Request) parsedForm() (url.Values, error) {
	var file string
	fields := exchange.Query(r.handle(), nil, func(r *exchange.Request) (fields url.Values) {
		if r.Outer != nil {
			fields, file = r.Outer.ParsedForm()
		}
		return fields
	})
	if file != "" {
		return nil, form.UnwantedFile(file)
	}
	return fields, nil
}

func (r *Request) formEncoding() (form.Encoding, error) {
	return form.EncodingOf(r.Header("Content-Type"), r.Header("Content-Encoding"))
}

// Parts yields the fields and files of a multipart form as they arrive, and keeps none in memory or on
// disk. It awaits, and is cancelled, as [Request.Body] does. What is left unread of a part is skipped.
//
// An error is the last thing yielded. It is a [*StatusError] of 413 for a body of more than maxBytes or
// 1,000 parts, of 415 for one of another type, and of 400 for one that is malformed, or else as for Body.
// The form is complete only if the loop ends without one.
func (r *Request) Parts(maxBytes int64) iter.Seq2[*Part, error] {
	return func(yield func(*Part, error) bool) {
		parts, err := r.openParts(maxBytes)
		shared := &upload{request: r}
		for err == nil {
			var next *form.Part
			next, err = parts.Next()
			if err == nil && !yield(&Part{next.Name, next.FileName, next.Header, next, shared}, nil) {
				return
			}
		}
		if !errors.Is(err, form.ErrNoMoreParts) {
			yield(nil, err)
		}
	}
}

func (r *Request) openParts(maxBytes int64) (*form.Reader, error) {
	encoding, err := r.formEncoding()
	if err != nil {
		return nil, err
	}
	if r.ContentLength() > maxBytes {
		return nil, form.TooLarge("the request's body", maxBytes)
	}
	return encoding.Stream(r.Body(), maxBytes)
}

// upload is what the parts of one request share.
type upload struct {
	request *Request
	text    int    // the bytes that Text has returned
	piece   []byte // what sources lend
}

func (u *upload) hold(bytes int) {
	u.request.handle().Edit(func(r *exchange.Request) { r.Transport.Hold(bytes) })
}

// Part is one field or file of a multipart form. It can be read, by one task or
// goroutine at a time, until the loop over [Request.Parts] moves on.
type Part struct {
	// Name is the field's.
	Name string
	// FileName is empty unless a file was sent. It has no folders or control characters, and is
	// not "." or "..". The client still chose it: it may begin with a dot, or be an existing file's.
	FileName string
	// Header has the part's own fields, such as Content-Type.
	Header http.Header

	content *form.Part
	upload  *upload
}

// Read awaits the part's next bytes, as that of [Request.Body] does. Errors are as for [Request.Parts].
func (p *Part) Read(b []byte) (int, error) { return p.content.Read(b) }

// Text awaits the rest of the part. Once a request's texts pass [Config.MaxBodyBytes] together, it gives a [*StatusError] of 413.
func (p *Part) Text() (string, error) {
	u := p.upload
	limit := exchange.Read(u.request.handle(), func(r *exchange.Request) int { return r.MaxBodyBytes })
	var text strings.Builder
	piece := make([]byte, budget.SmallestPiece)
	for {
		n, err := p.Read(piece)
		u.text += n
		if u.text > limit {
			return "", form.TooLarge("the form's text", int64(limit))
		}
		before := text.Cap()
		text.Write(piece[:n])
		if text.Cap() > before {
			u.hold(text.Cap() - before)
		}
		if err == io.EOF { //nolint:errorlint // a cancellation's cause may wrap it
			return text.String(), nil
		}
		if err != nil {
			return "", err
		}
	}
}

// Source returns the rest of the part as the source of a pipeline, such as one into [reactor.CreateFile].
func (p *Part) Source() backpressure.Source[[]byte] { return (*partSource)(p) }

type partSource Part

// Next fills its buffer, since the parser gives 4 KiB at a time, and a sink may pay a system call for each value.
func (s *partSource) Next(*scheduler.Task) ([]byte, error) {
	u := s.upload
	if u.piece == nil {
		u.piece = make([]byte, budget.Piece(budget.LargestPiece))
		u.hold(len(u.piece))
	}
	var filled int
	for filled < len(u.piece) {
		n, err := s.content.Read(u.piece[filled:])
		filled += n
		if err == io.EOF && filled > 0 { //nolint:errorlint // a cancellation's cause may wrap it
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return u.piece[:filled:filled], nil
}

func (*partSource) Stop(*scheduler.Task, error) {}
