package server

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
)

var (
	errTargetTooLong  = &errorReply{Status: http.StatusRequestURITooLong, Message: "request line too long"}
	errTooManyFields  = &errorReply{Status: http.StatusRequestHeaderFieldsTooLarge, Message: "too many fields"}
	errFieldsTooLarge = &errorReply{Status: http.StatusRequestHeaderFieldsTooLarge, Message: "fields too large"}
)

// http2Exchange is one HTTP/2 request on the loop, and the transport and flow beneath it.
type http2Exchange struct {
	link
	owner           *http2Conn
	node            list.Node[*http2Exchange]
	source          *http.Request
	request         request
	response        response
	upload          http2Upload
	err             error // why nothing more can be sent
	admitted, whole bool

	batches     chan http2Batch // one is in flight at a time
	next        http2Batch
	queued      buffer.Output // the body after that of next
	dropped     bool          // some of it will never be sent
	inFlight    bool
	flushDue    bool
	lastWritten bool
	changed     cond.Signal
	timeout     streamTimeout
}

// newHTTP2Exchange runs on the stream's goroutine.
func newHTTP2Exchange(c *http2Conn, source *http.Request) *http2Exchange {
	x := &http2Exchange{owner: c, source: source, batches: make(chan http2Batch, 1)}
	x.node.Value, x.upload.announced = x, source.Trailer.Clone()
	x.setUp(c.raw.Loop(), x)
	x.pause()
	r := &x.request
	r.setUp(c.service, x, &x.response, x.task)
	r.stream, r.contentLength = x, source.ContentLength
	r.method, r.host, r.path, r.rawQuery = bytesOf(source.Method), bytesOf(source.Host), bytesOf(sentPath(source)), bytesOf(source.URL.RawQuery)
	return x
}

// sentPath is not URL.EscapedPath, which can turn %2F into a separator.
func sentPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return r.URL.EscapedPath()
}

func (x *http2Exchange) onLoop(fn func()) (queued bool) {
	return seam.Open(x.loop.Loop).Deliver(seam.Func(fn))
}

func (x *http2Exchange) begin() {
	if x.owner.closed {
		x.batches <- http2Batch{last: true, cut: true}
		return
	}
	if x.owner.exchanges.Front() == nil {
		x.owner.writeDeadline = time.Time{}
	}
	x.admitted = x.owner.admit(x)
	x.holdUnread(true)
	x.start(x)
}

// Run is the task.
func (x *http2Exchange) Run() {
	x.request.begin(x.task, nil)
	err := x.checkLimits()
	if err == nil {
		err = x.owner.service.serve(&x.request)
	}
	x.conclude(err)
}

func (x *http2Exchange) checkLimits() error {
	cfg, fields, size := &x.owner.service.cfg, 0, 0
	for name, values := range x.source.Header {
		for _, value := range values {
			fields, size = fields+1, size+len(name)+len(": \r\n")+len(value)
		}
	}
	switch {
	case !x.admitted, x.upload.unread > budget.Allowance && !budget.Fits(0): // its window takes memory even while it waits
		return asError(errOverloaded)
	case len(x.source.Method)+len(x.source.RequestURI) > cfg.RequestLine:
		return asError(errTargetTooLong)
	case fields > cfg.HeaderCount:
		return asError(errTooManyFields)
	case size > cfg.HeaderBytes:
		return asError(errFieldsTooLarge)
	default:
		return nil
	}
}

func (x *http2Exchange) conclude(result error) {
	x.request.endHandler()
	result = x.response.finishSending(result, x.running)
	x.whole = x.response.concludeMeasured(result)
	x.request.end(result)
}

// Ended follows Run, outside the task.
func (x *http2Exchange) Ended(crash error) {
	if x.running = false; crash != nil {
		x.conclude(crash)
	}
	if x.response.concluded {
		x.leave()
		return
	}
	x.endStream()
}

func (x *http2Exchange) concludeEarly(result error) {
	x.whole = x.response.concludeMeasured(result)
	x.endStream()
	x.err = cmp.Or(x.err, result)
}

// leave gives up the stream's place once its last batch is written and its handler has returned.
func (x *http2Exchange) leave() {
	if x.lastWritten && !x.running {
		x.releaseHoldings()
		x.owner.forget(x)
	}
}

func (x *http2Exchange) endStream() {
	x.upload.end(http.ErrBodyReadAfterClose)
	x.changed.Wake()
	x.request.wakeBodyReader()
	if x.next.last, x.next.cut = true, !x.whole; x.whole {
		x.next.trailer = sendable(x.response.trailer.fields)
	}
	x.flush()
}

func (x *http2Exchange) fail(cause error) {
	if x.err == nil && x.running {
		x.err = cause
		x.request.cancel(cause)
		x.changed.Wake()
		x.request.wakeBodyReader()
	}
}

func (x *http2Exchange) abort(cause error)         { x.fail(cause) }
func (*http2Exchange) proto() string               { return "HTTP/2.0" }
func (x *http2Exchange) localAddr() net.Addr       { return x.owner.local }
func (x *http2Exchange) remoteAddr() net.Addr      { return x.owner.remote }
func (x *http2Exchange) tls() *tls.ConnectionState { return x.owner.tls }
func (x *http2Exchange) trailers() http.Header     { return cloneHeader(x.upload.trailer) }

// peerFinished is never so: a client that has sent its whole request has not left.
func (*http2Exchange) peerFinished() bool { return false }

func (x *http2Exchange) header(name string) string {
	if strings.EqualFold(name, "Host") {
		return x.source.Host
	}
	return x.source.Header.Get(name)
}

func (x *http2Exchange) headerList(name string) string {
	return strings.Join(x.source.Header.Values(name), ",")
}

func (x *http2Exchange) headers() http.Header {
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

func (x *http2Exchange) fillRequest(r *http.Request, target *url.URL) (net.Addr, error) {
	*r, *target = *x.source, *x.source.URL
	r.Header = x.source.Header.Clone() // the handler may change it, while others read the original
	r.URL, r.TLS, r.Trailer = target, x.owner.tls, x.upload.announced.Clone()
	return x.owner.local, nil
}

func (x *http2Exchange) isDraining() bool {
	return seam.Open(x.owner.service.worker).Warned(x.owner.raw)
}
