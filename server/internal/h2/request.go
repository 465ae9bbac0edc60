package h2

// This file is a request's head, for both kinds of handler.

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unsafe"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/server/internal/exchange"
)

var replyTwoHosts = &exchange.ErrorReply{Status: http.StatusBadRequest, Message: "the Host field differs from :authority"}

// readHead gives the request the parts of its head, or sets its refusal.
func (x *stream) readHead() {
	h, r := &x.head, &x.request
	x.refusal = x.checkHead()
	if x.refusal == nil {
		x.refusal = x.holdHead()
	}
	if x.refusal != nil {
		isHead := h.Method == http.MethodHead
		*h = http2.Head{}
		if isHead {
			h.Method = http.MethodHead
		}
		x.upload.fail(http.ErrBodyReadAfterClose)
	}
	path, query, _ := strings.Cut(h.Path, "?")
	r.Method, r.Host, r.Path, r.RawQuery = exchange.BytesOf(h.Method), exchange.BytesOf(h.Authority), exchange.BytesOf(path), exchange.BytesOf(query)
	r.ContentLength = x.upload.length
}

// checkHead applies the rules of HTTP/1, and acts on the fields that concern the transport.
func (x *stream) checkHead() *exchange.ErrorReply {
	h, limits := &x.head, &x.conn.service.Cfg.Limits
	if err := http1.CheckFields(h.Size, h.Count, limits); err != nil {
		return exchange.ReplyFor(err)
	}
	cookies, hasHost := 0, false
	for _, f := range h.Fields {
		switch f.Name {
		case "cookie":
			cookies++
		case "host":
			h.Authority, hasHost = cmp.Or(h.Authority, f.Value), true
			if !strings.EqualFold(h.Authority, f.Value) {
				return replyTwoHosts
			}
		case "expect":
			asked, err := http1.ParseExpect(f.Value)
			if err != nil {
				return exchange.ReplyFor(err)
			}
			x.upload.continueOwed = asked && !x.upload.ended
		case "trailer":
			x.upload.awaitsTrailer = true
		case "content-type":
			x.request.NoMinBodyRate = x.upload.length < 0 && http1.IsRPCStream(f.Value)
		}
	}
	if cookies > 1 {
		h.Fields = joinCookies(h.Fields)
	}
	if hasHost {
		h.Fields = slices.DeleteFunc(h.Fields, func(f http2.Field) bool { return f.Name == "host" })
	}
	if err := http1.CheckRequest(h.Method, h.Authority, h.Path, limits); err != nil {
		return exchange.ReplyFor(err)
	}
	return nil
}

// joinCookies makes the one field that handlers expect (RFC 9113, section 8.2.3).
func joinCookies(fields []http2.Field) []http2.Field {
	var cookies []string
	fields = slices.DeleteFunc(fields, func(f http2.Field) bool {
		if f.Name == "cookie" {
			cookies = append(cookies, f.Value)
		}
		return f.Name == "cookie"
	})
	return append(fields, http2.Field{Name: "cookie", Value: strings.Join(cookies, "; ")})
}

// holdHead counts a large head, unless there is no room for it or for the body that may follow.
func (x *stream) holdHead() *exchange.ErrorReply {
	h := &x.head
	cost := h.Size + len(h.Path) + len(h.Authority) + len(h.Method) + len(h.Scheme) + cap(h.Fields)*int(unsafe.Sizeof(http2.Field{}))
	switch body := x.upload.length; {
	case cost > budget.Allowance && budget.Crowded():
		return exchange.ReplyOverloaded
	case (body < 0 || body > budget.Allowance) && !budget.Fits(0):
		return exchange.ReplyOverloaded // its window would take memory even while it waits
	case cost > budget.Allowance:
		x.headCost = cost
		x.updateHeld()
	}
	return nil
}

func (*stream) Proto() string { return "HTTP/2.0" }

func (x *stream) LocalAddr() net.Addr { return x.conn.raw.LocalAddr() }

func (x *stream) RemoteAddr() net.Addr { return x.conn.raw.RemoteAddr() }

func (x *stream) TLS() *tls.ConnectionState { return x.conn.tls }

func (x *stream) IsDraining() bool { return x.conn.service.Drain.DrainNotified(x.conn.raw) }

// PeerFinished is not about the end of the request: a client that has sent all of it has not left.
func (x *stream) PeerFinished() bool { return x.peerFinished }

func (x *stream) Header(name string) string {
	for _, f := range x.head.Fields {
		if http1.EqualFold(exchange.BytesOf(f.Name), name) {
			return f.Value
		}
	}
	if http1.EqualFold([]byte("host"), name) {
		return x.head.Authority
	}
	return ""
}

func (x *stream) HeaderList(name string) string {
	var values []string
	for _, f := range x.head.Fields {
		if http1.EqualFold(exchange.BytesOf(f.Name), name) {
			values = append(values, f.Value)
		}
	}
	return strings.Join(values, ",")
}

func (x *stream) Headers() http.Header {
	all := http2.HeaderOf(x.head.Fields)
	all["Host"] = []string{x.head.Authority}
	return all
}

func (x *stream) Trailers() http.Header { return http2.HeaderOf(x.upload.trailer) }

func (x *stream) AppendHeader(fields []http2.Field) []http2.Field {
	return append(fields, x.head.Fields...)
}

func (x *stream) FillRequest(r *http.Request, target *url.URL) (net.Addr, error) {
	c, h := x.conn, &x.head
	if c.local == nil {
		c.local, c.remote = c.raw.LocalAddr(), c.raw.RemoteAddr().String()
	}
	r.Method, r.RequestURI, r.Host = h.Method, cmp.Or(h.Path, h.Authority), h.Authority
	r.Proto, r.ProtoMajor = x.Proto(), 2
	r.ContentLength, r.RemoteAddr, r.TLS, r.Header = x.upload.length, c.remote, c.tls, http2.HeaderOf(h.Fields)
	if x.upload.continueOwed {
		delete(r.Header, "Expect")
	}
	if x.upload.awaitsTrailer {
		r.Trailer = exchange.AnnouncedTrailers(r.Header)
		for _, name := range exchange.FramingFields {
			delete(r.Trailer, name)
		}
	}
	path, query, _ := strings.Cut(h.Path, "?")
	return c.local, exchange.SetURL(r, target, path, query)
}
