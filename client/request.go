package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/scheduler"
)

// Request is what a call sends. No call changes it.
type Request struct {
	_ setting.Growable

	// Method is GET by default.
	Method string
	// URL begins with http:// or https://. A user and password in it are sent as basic authentication.
	URL string
	// Address, if set, is where to connect in place of the URL's host: "host:port" or "unix:PATH".
	Address string
	// Header may be nil. A Host in it replaces the URL's, and "Expect: 100-continue" holds the body back until the
	// upstream asks for it. An Idempotency-Key lets any method be retried. Fields that frame the body are ignored.
	Header http.Header
	// Body must not change until the call has ended.
	Body []byte
	// Source streams the body in place of Body. The call stops it, whatever happens.
	Source backpressure.Source[[]byte]
	// ContentLength, if positive, is the size of a streamed body, which some servers insist on.
	ContentLength int64
}

// exchange is one request on its way, which redirects may change.
type exchange struct {
	client   *Client
	request  Request
	url      *url.URL
	call     outbound.Call
	uploader *outbound.Uploader

	progress
}

type progress struct {
	started    bool
	streamed   bool // its body
	askedGzip  bool
	redirects  int
	leftOrigin bool // so Prepare, which may add credentials, is not called
}

// describe leaves out the query and the password, which may be secret.
func (x *exchange) describe(err error) error {
	method := cmp.Or(x.request.Method, http.MethodGet)
	if x.url == nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return fmt.Errorf("%s %s: %w", method, &url.URL{Scheme: x.url.Scheme, Host: x.url.Host, Path: x.url.Path}, err)
}

// start sends the request without awaiting. Whatever happens, close must follow.
func (x *exchange) start(t *scheduler.Task) error {
	if err := tasks.BeginAwait(t); err != nil {
		return err
	}
	origin, err := x.prepare(t)
	if err != nil {
		return err
	}
	pool, err := x.client.pools.For(t.Loop(), origin)
	if err != nil {
		return err
	}
	x.started = true
	pool.Start(&x.call)
	if x.request.Source != nil {
		x.uploader, x.request.Source = x.call.Upload(t.Loop(), x.request.Source, nil), nil
	}
	return nil
}

func (x *exchange) close(t *scheduler.Task, cause error) {
	if x.started {
		x.call.Close()
		x.uploader.Wait(t)
	}
	if x.request.Source != nil {
		x.request.Source.Stop(t, cause)
	}
	x.started, x.uploader, x.request.Source = false, nil, nil
}

func (x *exchange) prepare(t *scheduler.Task) (origin outbound.Origin, err error) {
	r, out := &x.request, &x.call.Request
	if x.url == nil {
		if x.url, err = url.Parse(strings.TrimSpace(r.URL)); err != nil {
			return origin, fmt.Errorf("the URL is malformed: %w", errors.Unwrap(err))
		}
	}
	if origin, err = outbound.OriginOf(x.url); err != nil {
		return origin, err
	}
	origin.Address = cmp.Or(r.Address, origin.Address)
	if x.client.cfg.CleartextHTTP2 && origin.ServerName == "" {
		origin.Protocol = outbound.HTTP2
	}
	x.streamed = x.streamed || r.Source != nil
	if x.streamed && r.Body != nil {
		return origin, errors.New("the request has both a Body and a stream")
	}
	out.Method, out.Host, out.Target = cmp.Or(r.Method, http.MethodGet), x.url.Host, escapeQuery(x.url.RequestURI())
	out.Body, out.Streamed, out.Length = r.Body, x.streamed, cmp.Or(max(r.ContentLength, 0), -1)
	return origin, cmp.Or(x.addFields(t), out.Check())
}

// escapeQuery escapes what people leave in a query, and a request's first line cannot have.
func escapeQuery(target string) string {
	if !strings.ContainsFunc(target, func(r rune) bool { return r == ' ' || r > '~' }) {
		return target
	}
	var escaped []byte
	for _, b := range []byte(target) {
		if b == ' ' || b > '~' {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

func (x *exchange) addFields(t *scheduler.Task) error {
	out, header := &x.call.Request, x.request.Header
	if prepare := x.client.cfg.Prepare; prepare != nil && !x.leftOrigin {
		header = header.Clone()
		if header == nil {
			header = http.Header{}
		}
		prepare(t.Context(), header)
	}
	for name, values := range header {
		for _, value := range values {
			out.Expects = out.Expects || outbound.Is(name, "expect")
			out.Idempotent = out.Idempotent || outbound.Is(name, "idempotency-key")
			if outbound.Is(name, "host") {
				out.Host = value
			}
			if err := out.Add(name, value); err != nil {
				return err
			}
		}
	}
	x.addDefaults(tasks.Core(t.Loop()).Values)
	return nil
}

// addDefaults adds the fields that the caller has not set. values may be nil.
func (x *exchange) addDefaults(values context.Context) {
	out := &x.call.Request
	has := func(lower string) bool {
		return slices.ContainsFunc(out.Fields, func(f outbound.Field) bool { return outbound.Is(f.Name, lower) })
	}
	add := func(lower, value string) bool {
		missing := !has(lower)
		if missing {
			out.Fields = append(out.Fields, outbound.Field{Name: lower, Value: value})
		}
		return missing
	}
	add("user-agent", "rota")
	x.askedGzip = !has("range") && out.Method != http.MethodHead && add("accept-encoding", "gzip")
	if user := x.url.User; user != nil {
		password, _ := user.Password()
		add("authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if inherited := outbound.Inherited(values); inherited != nil {
		add("x-request-id", inherited.RequestID)
		if inherited.TraceParent != "" && add("traceparent", inherited.TraceParent) && inherited.TraceState != "" {
			add("tracestate", inherited.TraceState)
		}
	}
}
