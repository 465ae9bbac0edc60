package h2std

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

var (
	replyTargetTooLong  = &exchange.ErrorReply{Status: http.StatusRequestURITooLong, Message: "request line too long"}
	replyTooManyFields  = &exchange.ErrorReply{Status: http.StatusRequestHeaderFieldsTooLarge, Message: "too many fields"}
	replyFieldsTooLarge = &exchange.ErrorReply{Status: http.StatusRequestHeaderFieldsTooLarge, Message: "fields too large"}
)

// stream is one HTTP/2 request on the loop, and the transport and flow beneath it.
type stream struct {
	session.Session
	owner           *conn
	node            list.Node[*stream]
	source          *http.Request
	request         exchange.Request
	response        exchange.Response
	upload          upload
	err             error // why nothing more can be sent
	admitted, whole bool

	batches     chan outputBatch // one is in flight at a time
	next        outputBatch
	queued      buffer.Output // the body after that of next
	dropped     bool          // some of it will never be sent
	inFlight    bool
	flushDue    bool
	lastWritten bool
	changed     cond.Signal
	timeout     streamTimeout
}

// newStream runs on the stream's goroutine.
func newStream(c *conn, source *http.Request) *stream {
	x := &stream{owner: c, source: source, batches: make(chan outputBatch, 1)}
	x.node.Value, x.upload.announced = x, source.Trailer.Clone()
	x.Init(c.raw.Loop(), x)
	x.Pause()
	r := &x.request
	r.Init(c.service, x, &x.response, x.Task)
	r.Stream, r.ContentLength = x, source.ContentLength
	r.Method, r.Host, r.Path, r.RawQuery = exchange.BytesOf(source.Method), exchange.BytesOf(source.Host), exchange.BytesOf(sentPath(source)), exchange.BytesOf(source.URL.RawQuery)
	return x
}

// sentPath is not URL.EscapedPath, which can turn %2F into a separator.
func sentPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return r.URL.EscapedPath()
}

func (x *stream) onLoop(fn func()) (queued bool) {
	return x.Core.Deliver(seam.Func(fn))
}

func (x *stream) begin() {
	if x.owner.closed {
		x.batches <- outputBatch{last: true, cut: true}
		return
	}
	if x.owner.exchanges.Front() == nil {
		x.owner.writeDeadline = time.Time{}
	}
	x.admitted = x.owner.admit(x)
	x.holdUnread(true)
	x.Start(x)
}

// Run is the task.
func (x *stream) Run() {
	x.request.Begin(x.Task, nil)
	err := x.checkLimits()
	if err == nil {
		err = x.owner.service.Serve(&x.request)
	}
	x.finish(err)
}

func (x *stream) checkLimits() error {
	cfg, fields, size := &x.owner.service.Cfg, 0, 0
	for name, values := range x.source.Header {
		for _, value := range values {
			fields, size = fields+1, size+len(name)+len(": \r\n")+len(value)
		}
	}
	switch {
	case !x.admitted, x.upload.unread > budget.Allowance && !budget.Fits(0): // its window takes memory even while it waits
		return exchange.AsError(exchange.ReplyOverloaded)
	case len(x.source.Method)+len(x.source.RequestURI) > cfg.RequestLine:
		return exchange.AsError(replyTargetTooLong)
	case fields > cfg.HeaderCount:
		return exchange.AsError(replyTooManyFields)
	case size > cfg.HeaderBytes:
		return exchange.AsError(replyFieldsTooLarge)
	default:
		return nil
	}
}

func (x *stream) finish(result error) {
	x.request.EndHandler()
	result = x.response.FinishSending(result, x.Running)
	x.whole = x.response.Finish(result)
	x.request.End(result)
}

// Ended follows Run, outside the task.
func (x *stream) Ended(crash error) {
	x.Running = false
	if crash != nil {
		x.finish(crash)
	}
	if x.response.FinishedEarly {
		x.leave()
		return
	}
	x.endStream()
}

func (x *stream) FinishEarly(result error) {
	x.whole = x.response.Finish(result)
	x.endStream()
	x.err = cmp.Or(x.err, result)
}

// leave gives up the stream's place once its last batch is written and its handler has returned.
func (x *stream) leave() {
	if x.lastWritten && !x.Running {
		x.ReleaseMemory()
		x.owner.forget(x)
	}
}

func (x *stream) endStream() {
	x.upload.end(http.ErrBodyReadAfterClose)
	x.changed.Wake()
	x.request.WakeBodyReader()
	x.next.last, x.next.cut = true, !x.whole
	if x.whole {
		x.next.trailer = sendable(x.response.Trailer.List)
	}
	x.Flush()
}

func (x *stream) fail(cause error) {
	if x.err == nil && x.Running {
		x.err = cause
		x.request.Cancel(cause)
		x.changed.Wake()
		x.request.WakeBodyReader()
	}
}

func (x *stream) Abort(cause error) { x.fail(cause) }

func (*stream) Proto() string { return "HTTP/2.0" }

func (x *stream) LocalAddr() net.Addr { return x.owner.local }

func (x *stream) RemoteAddr() net.Addr { return x.owner.remote }

func (x *stream) TLS() *tls.ConnectionState { return x.owner.tls }

func (x *stream) Trailers() http.Header { return cloneHeader(x.upload.trailer) }

// PeerFinished is never so: a client that has sent its whole request has not left.
func (*stream) PeerFinished() bool { return false }

func (x *stream) Header(name string) string {
	if strings.EqualFold(name, "Host") {
		return x.source.Host
	}
	return x.source.Header.Get(name)
}

func (x *stream) HeaderList(name string) string {
	return strings.Join(x.source.Header.Values(name), ",")
}

func (x *stream) Headers() http.Header {
	all := cloneHeader(x.source.Header)
	all.Set("Host", x.source.Host)
	return all
}

func cloneHeader(h http.Header) http.Header {
	if h == nil {
		return http.Header{}
	}
	return h.Clone()
}

func (x *stream) FillRequest(r *http.Request, target *url.URL) (net.Addr, error) {
	*r, *target = *x.source, *x.source.URL
	r.Header = x.source.Header.Clone() // the handler may change it, while others read the original
	r.URL, r.TLS, r.Trailer = target, x.owner.tls, x.upload.announced.Clone()
	return x.owner.local, nil
}

func (x *stream) IsDraining() bool {
	return x.owner.service.Drain.DrainNotified(x.owner.raw)
}
