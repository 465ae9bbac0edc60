package proxy

// This file takes one request to an upstream, and its reply back.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/exchange"
)

// forwarding is one request. Its worker reuses it.
type forwarding struct {
	proxy  *Proxy
	worker *worker
	call   outbound.Call
	tried  []*target // the last is the one in use
	forwardingState
}

type forwardingState struct {
	in       *exchange.Request
	uploader *outbound.Uploader
	began    time.Duration // on the loop's clock

	host, path, query string
	ownHost           bool // host is the client's
	grpc              bool
	started           bool
	blamed            bool // the upstream in use has been told of its failure
}

// Serve passes r to an upstream, and its reply to w. It awaits. An upstream that cannot be reached, or whose reply is malformed,
// gives 502, and one that takes too long 504. If the reply breaks off, so does the response. Each is logged with its cause.
func (p *Proxy) Serve(w *server.Response, r *server.Request) error {
	in, err := (*exchange.Handle)(r).InOwnTask()
	switch {
	case err != nil:
		return err
	case in.Response.Committed:
		return exchange.ErrCommitted
	}
	f := p.begin(in)
	defer f.end()
	if err := cmp.Or(f.prepare(r), in.Task.Err()); err != nil {
		return err
	}
	pool, err := f.aim(f.worker.pick(nil))
	if err != nil {
		return err
	}
	f.started = true
	pool.Start(&f.call)
	if f.call.Request.Streamed {
		f.uploader = f.call.Upload(in.Loop, r.Source(), f.requestTrailer)
	}
	if err := f.awaitHead(); err != nil {
		return err
	}
	return f.respond(w, r)
}

func (p *Proxy) begin(in *exchange.Request) *forwarding {
	w := p.workers.Get(in.Service.Worker)
	if current := p.upstreams.Load(); w.upstreams != current {
		w.follow(current)
	}
	w.usedAt = in.Core.Now()
	if w.checks == nil && p.cfg.HealthPath != "" {
		p.startChecks(w, in.Service.Worker)
	}
	f := w.spares.Get()
	if f == nil {
		f = &forwarding{proxy: p, worker: w}
		f.call.Failover = f
	}
	f.in, f.began = in, in.Core.Now()
	return f
}

func (f *forwarding) end() {
	if f.started {
		f.call.Close()
		f.uploader.Wait(f.in.Task)
	}
	if len(f.tried) > 0 {
		f.target().load--
	}
	f.call.Reset()
	clear(f.tried)
	f.tried, f.forwardingState = f.tried[:0], forwardingState{}
	f.worker.spares.Put(f)
}

func (f *forwarding) target() *target { return f.tried[len(f.tried)-1] }

// aim addresses the request to t, and returns the pool to start it in.
func (f *forwarding) aim(t *target) (*outbound.Pool, error) {
	if len(f.tried) > 0 {
		f.target().load--
	}
	t.load++
	f.tried, f.blamed = append(f.tried, t), false
	out, origin := &f.call.Request, t.origin
	out.Host, out.Target = f.host, joinTarget(t.basePath, f.path, f.query)
	if f.host == "" || f.ownHost && origin.ServerName != "" { // a server with a certificate goes by its own name
		out.Host = t.host
	}
	if out.Upgrade != "" {
		origin.Protocol = outbound.HTTP1
	} else if f.grpc {
		origin.Protocol = outbound.HTTP2
	}
	return f.proxy.pools.For(f.in.Loop, origin)
}

// NextPool implements [outbound.Failover].
func (f *forwarding) NextPool(_ *outbound.Call, cause error) *outbound.Pool {
	f.blame(cause)
	next := f.worker.pick(f.tried)
	if next == nil {
		return nil
	}
	pool, _ := f.aim(next) // it has worked for this loop before
	return pool
}

func (f *forwarding) blame(cause error) {
	if !f.blamed {
		f.blamed = true
		f.target().failed(cause, *f.worker.upstreams, f.in.Loop.Logger())
	}
}

// failure returns the handler's result for an error of the call.
func (f *forwarding) failure(err error) error {
	if own := cmp.Or(f.in.Task.Err(), f.uploader.Err()); own != nil {
		return own
	}
	if f.grpc && errors.Is(err, outbound.ErrCancelled) {
		f.endCancelledRPC()
		return nil
	}
	status := http.StatusBadGateway
	switch {
	case errors.Is(err, scheduler.ErrQueueFull), errors.Is(err, backpressure.ErrMemoryBudget):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	}
	f.blame(err)
	return &server.StatusError{Status: status, Err: fmt.Errorf("the upstream %s: %w", f.target().name, err)}
}

// awaitHead passes interim replies on meanwhile.
func (f *forwarding) awaitHead() error {
	for call := &f.call; call.Reply.Status == 0 || len(call.Interim) > 0; {
		if err := call.Await(f.in.Task); err != nil {
			return f.failure(err)
		}
		interim := call.Interim
		call.Interim = nil
		for _, reply := range interim {
			fields := exchange.Fields{List: appendEndToEnd(nil, reply.Fields)}
			if err := f.in.Handle().Send(func(w *exchange.Response) error { return w.Inform(reply.Status, &fields) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func appendEndToEnd(list []exchange.Field, fields []outbound.Field) []exchange.Field {
	named := ""
	for _, f := range fields {
		if outbound.Is(f.Name, "connection") {
			named = joinList(named, f.Value)
		}
	}
	for _, f := range dropNamed(fields, named) {
		if !outbound.BelongsToHop(f.Name) && !outbound.Is(f.Name, "content-length") && !outbound.Is(f.Name, "proxy-authenticate") {
			list = append(list, exchange.Field(f))
		}
	}
	return list
}

func (f *forwarding) respond(w *server.Response, r *server.Request) error {
	call, out := &f.call, f.in.Response
	switch status := call.Reply.Status; {
	case call.Err() != nil && !call.MayBeQuiet(): // nothing has been sent yet, so the client can be told
		return f.failure(call.Err())
	case status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		f.blame(fmt.Errorf("it answered %d", status))
	default:
		f.target().succeeded()
	}
	contentType, upgrade := call.Field("content-type"), call.Field("upgrade")
	out.Header.DropProvisional() // this may be the fallback in another proxy's hook
	own := len(out.Header.List)
	out.Status, out.Header.List = call.Reply.Status, appendEndToEnd(out.Header.List, call.Reply.Fields)
	f.dropOverridden(own)
	if hook := f.proxy.cfg.OnResponse; hook != nil {
		out.Header.Provisional = slices.Clone(out.Header.List[own:])
		if err := hook(w, r); err != nil || w.Committed() {
			out.Header.DropProvisional()
			return err
		}
		out.Header.Provisional = nil
	}
	switch {
	case call.Reply.Status == http.StatusSwitchingProtocols:
		return f.switchProtocols(upgrade)
	case call.Done() && call.Err() == nil && len(call.Trailer) == 0 && !f.in.IsHead():
		f.uploader.Wait(f.in.Task)
		if f.grpc && len(call.Arrived()) == 0 {
			// Its status is in the head, which must then end the stream. During an upload, only one that is sent after the handler does.
			return nil
		}
		return w.Bytes(out.Status, "", call.Arrived())
	default:
		return f.stream(w, http1.IsEventStream(contentType))
	}
}

// dropOverridden lets what middleware has set take precedence, as two request ids or two allowed origins would be wrong.
func (f *forwarding) dropOverridden(own int) {
	header := &f.in.Response.Header
	kept := header.List[:own]
	for _, field := range header.List[own:] {
		if own == 0 || field.Is("Set-Cookie") || field.Is("Vary") || field.Is("Link") || (&exchange.Fields{List: header.List[:own]}).Get(field.Name) == "" {
			kept = append(kept, field)
		}
	}
	header.List = kept
}

func (f *forwarding) stream(w *server.Response, events bool) error {
	call, in := &f.call, f.in
	// An HTTP/1 body with a length can have no trailer.
	if call.Reply.Length >= 0 && (in.Owner == nil || len(call.Trailer) == 0 && call.Field("trailer") == "") {
		w.Header().Set("Content-Length", strconv.FormatInt(call.Reply.Length, 10))
	}
	// The upstream may never take the rest of the upload, and by then it would be too late to say that the connection closes.
	if in.Owner != nil && f.uploader.Running() && !in.Transport.BodyArrived() {
		w.Header().Set("Connection", "close")
	}
	if err := in.Handle().Send(func(w *exchange.Response) error { return w.Begin("") }); err != nil || !in.Response.HasBody() {
		return err
	}
	in.NoMinBodyRate = in.NoMinBodyRate || in.ContentLength < 0 // a conversation may pause
	if events {
		in.SetCancelOnHalfClose() // or a client that left would go unnoticed until the next event
		if in.MethodName() == http.MethodGet {
			in.SetCancelOnDrain()
		}
	}
	for {
		data, err := call.Next(in.Task)
		switch {
		case err == io.EOF: //nolint:errorlint // a cancellation's cause may wrap it
			in.Response.Trailer.List = appendEndToEnd(in.Response.Trailer.List, call.Trailer)
			return nil
		case err != nil && events && errors.Is(tasks.Cancelled(in.Task), cluster.ErrDraining):
			return nil // the client drops an unfinished event, and reconnects
		case err != nil:
			return f.failure(err)
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
}
