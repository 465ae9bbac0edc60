package client

// This file has the calls whose replies are read whole.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/scheduler"
)

// Response is a reply, of any status. It is the caller's to keep.
type Response struct {
	Status int
	// Proto is "HTTP/1.0", "HTTP/1.1" or "HTTP/2.0".
	Proto string
	// Header lacks Content-Encoding and Content-Length if gzip was undone.
	Header http.Header
	// Body is nil if the reply is streamed, and Trailer until it has ended, or if there is none.
	Body    []byte
	Trailer http.Header
}

// JSON decodes the body into v, unless that is nil or the status is 204. Any status but 2xx gives a [*StatusError].
func (r *Response) JSON(v any) error {
	switch {
	case r.Status/100 != 2:
		return &StatusError{Status: r.Status, Header: r.Header, Body: r.Body}
	case v == nil || r.Status == http.StatusNoContent:
		return nil
	}
	if err := json.Unmarshal(r.Body, v); err != nil {
		return fmt.Errorf("decode the reply, of type %q: %w", r.Header.Get("Content-Type"), err)
	}
	return nil
}

func headerOf(fields []outbound.Field) http.Header {
	if len(fields) == 0 {
		return nil
	}
	return http2.HeaderOf(fields)
}

func (x *exchange) response() (_ *Response, gzipped bool) {
	reply := &x.call.Reply
	r := &Response{Status: reply.Status, Proto: reply.Proto, Header: http2.HeaderOf(reply.Fields)}
	gzipped = x.askedGzip && outbound.Is(x.call.Field("content-encoding"), "gzip")
	if gzipped {
		delete(r.Header, "Content-Encoding")
		delete(r.Header, "Content-Length")
	}
	return r, gzipped
}

// Get is [Client.Do] for a GET.
func (c *Client) Get(t *scheduler.Task, url string) (*Response, error) {
	return c.Do(t, &Request{URL: url})
}

// Do sends r, and awaits its whole reply.
func (c *Client) Do(t *scheduler.Task, r *Request) (*Response, error) {
	var responses [1]*Response
	err := c.doAll(t, []*Request{r}, responses[:], nil)
	return responses[0], err
}

// All sends the requests at once, and awaits their whole replies, which it returns in the same order. The
// first call that fails cancels the others, and its error is the result. A status is never a failure.
func (c *Client) All(t *scheduler.Task, requests ...*Request) ([]*Response, error) {
	responses := make([]*Response, len(requests))
	if err := c.doAll(t, requests, responses, nil); err != nil {
		return nil, err
	}
	return responses, nil
}

// GetJSON is [Client.Get], then [Response.JSON].
func (c *Client) GetJSON(t *scheduler.Task, url string, reply any) error {
	return c.doJSON(t, &Request{URL: url, Header: acceptsJSON}, reply)
}

// PostJSON sends body as JSON, and then is [Response.JSON].
func (c *Client) PostJSON(t *scheduler.Task, url string, body, reply any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encode the request: %w", err)
	}
	return c.doJSON(t, &Request{Method: http.MethodPost, URL: url, Header: sendsJSON, Body: encoded}, reply)
}

var (
	acceptsJSON = http.Header{"Accept": {"application/json"}}
	sendsJSON   = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
)

func (c *Client) doJSON(t *scheduler.Task, r *Request, reply any) error {
	return c.doAll(t, []*Request{r}, make([]*Response, 1), func(response *Response) error { return response.JSON(reply) })
}

// batch is the calls that one task awaits together.
type batch struct {
	changed   cond.Signal
	exchanges []*exchange
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// doAll fills in responses, and passes each to use, unless that is nil.
func (c *Client) doAll(t *scheduler.Task, requests []*Request, responses []*Response, use func(*Response) error) (err error) {
	b := batches.Get().(*batch)
	for len(b.exchanges) < len(requests) {
		b.exchanges = append(b.exchanges, new(exchange))
	}
	all := b.exchanges[:len(requests)]
	for i, x := range all {
		x.client, x.request, x.call.Whole, x.call.Changed = c, *requests[i], c.cfg.MaxBodyBytes, &b.changed
	}
	defer func() { b.release(t, all, err) }()
	for _, x := range all {
		if err := x.start(t); err != nil {
			return x.describe(err)
		}
	}
	for next := 0; next < len(all); {
		i, err := b.awaitNext(t, all, next)
		if err == nil {
			responses[i], err = all[i].conclude(t)
		}
		if err == nil && use != nil && responses[i] != nil {
			err = use(responses[i])
		}
		if err != nil {
			return all[i].describe(err)
		}
		if responses[next] != nil {
			next++
		}
	}
	return nil
}

// awaitNext returns next once that is done, or the index of a call that fails meanwhile.
func (b *batch) awaitNext(t *scheduler.Task, all []*exchange, next int) (i int, err error) {
	err = b.changed.Until(t, func() bool {
		i = next
		if !all[i].call.Done() {
			i += max(slices.IndexFunc(all[next:], func(x *exchange) bool { return x.call.Err() != nil }), 0)
		}
		return all[i].call.Done()
	})
	return max(i, next), err
}

// conclude returns no response if it has followed a redirect.
func (x *exchange) conclude(t *scheduler.Task) (_ *Response, err error) {
	if err := x.call.Err(); err != nil {
		return nil, err
	}
	if location := x.location(); location != "" {
		return nil, x.redirect(t, location)
	}
	r, gzipped := x.response()
	r.Trailer = headerOf(x.call.Trailer)
	if body := x.call.Arrived(); !gzipped || len(body) == 0 {
		r.Body = bytes.Clone(body)
	} else if r.Body, err = inflateWhole(t, body, x.client.cfg.MaxBodyBytes); err != nil {
		return nil, err
	}
	x.close(t, nil)
	return r, nil
}

func (b *batch) release(t *scheduler.Task, used []*exchange, cause error) {
	const mostKept = 16
	for _, x := range used {
		x.close(t, cause)
		x.call.Reset()
		x.client, x.request, x.url, x.progress = nil, Request{}, nil, progress{}
	}
	if len(b.exchanges) <= mostKept {
		batches.Put(b)
	}
}
