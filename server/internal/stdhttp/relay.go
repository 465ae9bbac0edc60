package stdhttp

// This file is the goroutine's side of a nested response: it writes the parts to the middleware's writer.

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/server/internal/exchange"
)

var errWriterPanicked = errors.New("server: the middleware's ResponseWriter panicked")

type relay struct {
	w         http.ResponseWriter
	inherited []exchange.Field // the header that the handler started with
	wrapped   bool             // a writer may change the body
	encoded   bool             // a writer encodes the body, and so changes its length
	status    int
	failure   error
}

// relay starts the handler, and blocks until its response has ended. failure is that of the writer.
func (n *nested) relay(w http.ResponseWriter) (result outcome, failure error) {
	out := relay{w: w, inherited: slices.Clone(n.response.Header.List), wrapped: n.writerWrapped, encoded: n.response.WriterEncoding != ""}
	if !n.onLoop(n.start) {
		return outcome{cut: true}, net.ErrClosed
	}
	ended := false
	defer func() {
		if !ended {
			n.wrapping.outcome.Store(&outcome{status: out.status, cut: true}) // the middleware may recover
			n.onLoop(func() {
				n.over = true
				n.partDone(0, errWriterPanicked)
			})
		}
	}()
	for {
		next := <-n.parts
		size := next.data.Len()
		if next.head != nil || next.ending != nil {
			awaitPassedDeadline(n.ctx)
		}
		out.write(next)
		if next.ending != nil {
			result, ended = next.ending.outcome, true
			result.status, result.cut = out.status, result.cut || out.failure != nil
			return result, out.failure
		}
		failure := out.failure
		if !n.onLoop(func() { n.partDone(size, failure) }) {
			ended = true
			return outcome{status: out.status, cut: true}, net.ErrClosed
		}
	}
}

// awaitPassedDeadline lets middleware such as http.TimeoutHandler see its deadline before
// it sees what the handler made of it, as the handler's timer may fire first.
func awaitPassedDeadline(ctx context.Context) {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

func (out *relay) write(next *part) {
	if next.data != nil {
		defer next.data.Put()
	}
	if out.failure != nil {
		return
	}
	if next.interim != nil {
		out.inform(next.interim)
	}
	if next.head != nil {
		if next.ending != nil {
			next.head.trailer = next.ending.trailer
		}
		out.writeHead(next.head)
	}
	if next.data != nil {
		out.writeBody(next.data.B)
	}
	// What a handler wrote before it failed still leaves.
	if out.status != 0 && (next.flush || next.ending != nil && next.ending.cut) {
		if err := http.NewResponseController(out.w).Flush(); !errors.Is(err, http.ErrNotSupported) {
			out.failure = cmp.Or(out.failure, err)
		}
	}
	if taken := next.hijack; taken != nil {
		taken.conn, _, taken.err = http.NewResponseController(out.w).Hijack()
	}
	if next.ending != nil {
		for _, f := range next.ending.trailer {
			key := http.TrailerPrefix + http.CanonicalHeaderKey(f.Name)
			out.w.Header()[key] = append(out.w.Header()[key], f.Value)
		}
	}
}

// writeBody lets a status without a body pass, as middleware may have put one in the place of the handler's.
func (out *relay) writeBody(data []byte) {
	if _, err := out.w.Write(data); !errors.Is(err, http.ErrBodyNotAllowed) {
		out.failure = err
	}
}

func (out *relay) inform(head *nestedResponseHead) {
	header := out.w.Header()
	before := header.Clone()
	out.setFields(head.fields)
	out.w.WriteHeader(head.status)
	for _, f := range head.fields {
		header.Del(f.Name)
	}
	maps.Copy(header, before)
}

// setFields keeps what the middleware has set since the handler began, unless the handler has the same field.
func (out *relay) setFields(fields []exchange.Field) {
	header := out.w.Header()
	for _, f := range out.inherited {
		delete(header, f.Name)
	}
	maps.Copy(header, (&exchange.Fields{List: fields}).HTTPHeader())
}

func (out *relay) writeHead(head *nestedResponseHead) {
	out.setFields(head.fields)
	header := out.w.Header()
	if _, typed := header["Content-Type"]; !typed && exchange.StatusAllowsBody(head.status) {
		header["Content-Type"] = nil // a loop handler's body is never sniffed
		if head.contentType != "" {
			header.Set("Content-Type", head.contentType)
		}
	}
	if _, dated := header["Date"]; head.undated && !dated {
		header["Date"] = nil
	}
	if header["Trailer"] == nil {
		for _, f := range head.trailer {
			header.Add("Trailer", f.Name)
		}
	}
	// Middleware that changes a body often overlooks a length, as few of net/http's handlers set one. A short body gets one anyway.
	unchanged := !out.wrapped && head.length > heldBack
	if head.length != exchange.UnknownLength && !out.encoded && (head.awaited || unchanged || header["Content-Length"] != nil) {
		header.Set("Content-Length", strconv.FormatInt(head.length, 10))
	} else {
		delete(header, "Content-Length")
	}
	out.status = head.status
	out.w.WriteHeader(head.status)
}
