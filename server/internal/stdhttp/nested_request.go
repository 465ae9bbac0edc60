package stdhttp

// This file gives a nested request what the middleware passed on.

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// nestedHead never changes, so any goroutine may read it.
type nestedHead struct {
	std           http.Request // without its header and body
	url           url.URL
	fields        exchange.Fields
	local, remote net.Addr
	named         *net.TCPAddr // the client, if the middleware has named another
}

// describe keeps to what a parser would have let through, as a proxy sends it on unchecked.
func (n *nested) describe(from *http.Request) {
	p, r := n.wrapping, &n.request
	n.std, n.url, n.local, n.remote = *from, *from.URL, p.call.local, p.peer
	n.std.Header, n.std.Body, n.std.Response, n.std.Trailer = nil, nil, nil, from.Trailer.Clone()
	n.fields.List = sortedFields(make([]exchange.Field, 0, len(from.Header)), from.Header)
	for i, f := range n.fields.List {
		n.fields.List[i].Value = http1.CleanValue(f.Value)
	}
	r.Method, r.Host = escapeInvisible(cmp.Or(from.Method, http.MethodGet)), escapeInvisible(from.Host)
	r.Path, r.RawQuery = p.heritage.Path, escapeInvisible(n.url.RawQuery)
	if n.url.Path != p.path || n.url.RawPath != p.rawPath {
		r.Path = []byte("/" + strings.TrimPrefix(n.url.EscapedPath(), "/"))
	}
	if from.RemoteAddr != p.remoteAddr {
		n.named = parseAddr(from.RemoteAddr)
	}
	if n.named != nil {
		n.remote = n.named
	}
}

func escapeInvisible(text string) []byte {
	if !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c == 0x7f }) {
		return exchange.BytesOf(text)
	}
	var escaped []byte
	for _, c := range []byte(text) {
		if c <= ' ' || c == 0x7f {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return escaped
}

// parseAddr also takes an address without a port, which is what most middleware for proxies sets. It returns nil for anything else.
func parseAddr(text string) *net.TCPAddr {
	if addr, err := netip.ParseAddrPort(text); err == nil {
		return net.TCPAddrFromAddrPort(addr)
	}
	if ip, err := netip.ParseAddr(text); err == nil {
		return net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0))
	}
	return nil
}

func (h *nestedHead) Proto() string { return h.std.Proto }

func (h *nestedHead) LocalAddr() net.Addr { return h.local }

func (h *nestedHead) RemoteAddr() net.Addr { return h.remote }

func (h *nestedHead) TLS() *tls.ConnectionState { return h.std.TLS }

func (h *nestedHead) Header(name string) string {
	if strings.EqualFold(name, "Host") {
		return h.std.Host
	}
	return h.fields.Get(name)
}

func (h *nestedHead) HeaderList(name string) string {
	var values []string
	for _, f := range h.fields.List {
		if f.Is(name) {
			values = append(values, f.Value)
		}
	}
	return strings.Join(values, ",")
}

func (h *nestedHead) Headers() http.Header {
	all := h.fields.HTTPHeader()
	all["Host"] = []string{h.std.Host}
	return all
}

func (h *nestedHead) AppendHeader(fields []http2.Field) []http2.Field {
	for _, f := range h.fields.List {
		fields = append(fields, http2.Field(f))
	}
	return fields
}

// ParsedForm implements [exchange.Outer].
func (h *nestedHead) ParsedForm() (fields url.Values, file string) {
	if form := h.std.MultipartForm; form != nil && len(form.File) > 0 {
		file = slices.Min(slices.Collect(maps.Keys(form.File)))
	}
	return url.Values(http.Header(h.std.PostForm).Clone()), file
}

func (n *nested) FillRequest(r *http.Request, target *url.URL) (net.Addr, error) {
	*r, *target = *n.std.Clone(n.ctx), n.url // a clone has path values of its own
	r.URL, r.Header, r.ContentLength = target, n.fields.HTTPHeader(), n.request.ContentLength
	return n.local, nil
}

// nestedBody reads the middleware's body a piece at a time, each on a goroutine, so that the wait for one can be cancelled.
type nestedBody struct {
	source  io.Reader
	from    *http.Request // whose trailer the end of source fills in
	piece   *buffer.Bytes
	unread  []byte // of piece
	reading bool
	trailer http.Header
	err     error // follows unread
}

// takeBody may block, but not for the client.
func (n *nested) takeBody(from *http.Request) {
	b, r, x := &n.body, &n.request, n.wrapping.call
	b.source, b.from, r.ContentLength = from.Body, from, from.ContentLength
	switch own, _ := from.Body.(*requestBody); {
	case from.Body == nil || from.Body == http.NoBody:
		r.ContentLength, b.err = 0, io.EOF
	case own != nil && own == x.body && !own.begun.Load():
		r.BodyReplaced = n.wrapping.bodyReplaced
	case r.ContentLength == 0 && x.body == nil: // it may be a mere wrapper of nothing, and an upgrade needs to know
		first := make([]byte, 1)
		_, b.err = io.ReadFull(from.Body, first)
		if b.err == nil {
			b.source = io.MultiReader(bytes.NewReader(first), from.Body)
		}
		if !errors.Is(b.err, io.EOF) {
			r.ContentLength = exchange.UnknownLength
		}
	default:
		r.ContentLength, r.BodyReplaced = cmp.Or(r.ContentLength, exchange.UnknownLength), true
	}
}

func (*nested) BodyArrived() bool { return false }

func (n *nested) Trailers() http.Header {
	all := http.Header{}
	maps.Copy(all, n.body.trailer)
	return all
}

func (n *nested) NextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	b := &n.body
	for len(b.unread) == 0 && b.err == nil {
		if !b.reading {
			n.beginRead()
		}
		if err := n.changed.Until(t, func() bool { return !b.reading || !n.Running }); err != nil {
			return nil, err
		}
		if !n.Running {
			return nil, http.ErrBodyReadAfterClose
		}
	}
	if len(b.unread) == 0 {
		return nil, b.err
	}
	data := b.unread[:min(limit, len(b.unread))]
	b.unread = b.unread[len(data):]
	return data, nil
}

// beginRead ends the loan of the last piece.
func (n *nested) beginRead() {
	b, size := &n.body, budget.Piece(session.ReadAhead)
	if length := n.request.ContentLength; length > 0 {
		size = int(min(int64(size), max(length, budget.SmallestPiece)))
	}
	if b.piece == nil || cap(b.piece.B) < size {
		b.piece = buffer.Get(size)
	}
	if n.request.NoMinBodyRate {
		_ = n.wrapping.call.writer.EnableFullDuplex() // it cannot fail
	}
	b.reading, n.AwaitsInput = true, true
	n.updateHeld()
	go n.read(b.piece.B[:size])
}

func (n *nested) read(into []byte) {
	var (
		count   int
		trailer http.Header
		err     error
	)
	b, returned := &n.body, false
	defer func() {
		if !returned {
			err = tasks.Crash(recover())
		}
		n.onLoop(func() {
			b.unread, b.trailer, b.err, b.reading, n.AwaitsInput = into[:count], trailer, bodyError(err), false, false
			n.Progress(count)
			n.changed.Wake()
		})
	}()
	count, err = b.source.Read(into)
	if errors.Is(err, io.EOF) {
		trailer = n.receivedTrailer()
	}
	returned = true
}

// receivedTrailer is called where the body was read to its end. The middleware's copy of the request lacks a trailer that was not announced.
func (n *nested) receivedTrailer() http.Header {
	trailer := n.body.from.Trailer.Clone()
	if own := n.wrapping.call.body; trailer == nil && own != nil && own.merged.Load() {
		trailer = own.trailer.Clone()
	}
	maps.DeleteFunc(trailer, func(_ string, values []string) bool { return len(values) == 0 })
	return trailer
}

// bodyError gives an error of net/http's the status that a loop handler's would have.
func bodyError(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return exchange.BodyTooLarge(tooLarge.Limit, err)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return exchange.AsError(exchange.ReplyBodyTimeout)
	}
	return err
}
