package proxy

// After a 101, the two connections are joined, and neither has a task or a buffer.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

// closeTimeout is how long a tunnel has to finish at a drain, or to begin after its 101.
const closeTimeout = 10 * time.Second

var errNotSwitched = errors.New("the client's connection did not switch protocols")

func (f *forwarding) switchProtocols(protocol string) error {
	in := f.in
	for name := range exchange.Tokens(protocol) {
		if !exchange.HasToken(f.call.Request.Upgrade, name) {
			protocol = ""
		}
	}
	if protocol == "" {
		return f.failure(fmt.Errorf("it switched to a protocol other than %q", f.call.Request.Upgrade))
	}
	t := &tunnel{loop: in.Loop, upstream: f.call.TakeConn(), early: bytes.Clone(f.call.Arrived()), target: f.target()}
	if exchange.HasToken(protocol, "websocket") {
		t.frames = new(frameTracker)
	}
	t.upstream.SetHandler((*upstreamSide)(t))
	core := in.Core
	t.unwatch = context.AfterFunc(in.Task.Context(), func() { // middleware may yet fail the request
		core.Deliver(seam.Func(func() { t.loop.SetTimeout(closeTimeout, t.abortIfAlone).Unref() }))
	})
	return in.Handle().Send(func(w *exchange.Response) error {
		w.Header.Set("Connection", "Upgrade")
		w.Header.Set("Upgrade", protocol)
		w.UpgradeTo = t.join
		return w.CommitSwitch()
	})
}

// tunnel is a client's connection and an upstream's. Each is read only while the other has room.
type tunnel struct {
	loop             *scheduler.Loop
	client, upstream *reactor.Conn
	early            []byte // what came with the 101
	target           *target
	frames           *frameTracker // of the upstream's bytes; nil unless they are WebSocket's
	unwatch          func() bool

	deadline *scheduler.Timer // of a drain
	draining bool
	muted    bool // the client has been sent a Close frame, which nothing may follow
}

type (
	clientSide   tunnel
	upstreamSide tunnel
)

var _ drain.Handler[*reactor.Conn] = (*clientSide)(nil)

func (t *tunnel) join(client *reactor.Conn) reactor.Handler {
	t.unwatch()
	t.client = client
	t.target.load++
	// Full output must not stop the reading of the other direction.
	session.Sockets.Streamed(client, true)
	if session.Sockets.Closing(t.upstream) {
		client.Abort(reactor.ErrClosed)
	}
	t.upstream.Resume()
	(*upstreamSide)(t).OnData(t.upstream, t.early)
	t.early = nil
	return (*clientSide)(t)
}

func (t *tunnel) abortIfAlone() {
	if t.client == nil {
		t.upstream.Abort(errNotSwitched)
	}
}

func relay(from, to *reactor.Conn, p []byte) {
	if more, err := to.Write(p); !more && err == nil {
		from.Pause()
	}
}

// passClose keeps a failure of one connection visible on the other.
func passClose(to *reactor.Conn, cause error) {
	if cause == nil {
		to.Close()
	} else {
		to.Abort(cause)
	}
}

func (t *clientSide) OnData(_ *reactor.Conn, p []byte) { relay(t.client, t.upstream, p) }

func (t *clientSide) OnEnd(*reactor.Conn) { t.upstream.CloseWrite() }

func (t *clientSide) OnDrain(*reactor.Conn) { t.upstream.Resume() }

func (t *clientSide) OnClose(_ *reactor.Conn, cause error) {
	t.target.load--
	if t.draining {
		t.deadline.Stop()
	}
	passClose(t.upstream, cause)
}

// OnDraining tells a WebSocket's client to go, and passes on all that it sends until
// it has. With any other protocol, the upstream is told that the client has finished.
func (t *clientSide) OnDraining(*reactor.Conn) {
	t.draining = true
	t.deadline = t.loop.SetTimeout(closeTimeout, t.client.Close) // a read timeout would not run after the upstream's end
	if t.frames == nil {
		t.upstream.CloseWrite()
	} else {
		(*upstreamSide)(t).OnData(t.upstream, nil)
	}
}

func (t *upstreamSide) OnData(_ *reactor.Conn, p []byte) {
	switch {
	case t.muted:
	case t.frames == nil:
		relay(t.upstream, t.client, p)
	default:
		relay(t.upstream, t.client, p[:t.frames.follow(p, t.draining)])
		if t.draining && t.frames.between() && !t.frames.sawClose {
			t.muted = true
			_, _ = t.client.Write(goingAway) // OnClose reports a failure
			t.upstream.Resume()
		}
	}
}

func (t *upstreamSide) OnEnd(*reactor.Conn) {
	if t.draining {
		t.client.Close()
	} else {
		t.client.CloseWrite()
	}
}

func (t *upstreamSide) OnDrain(*reactor.Conn) {
	if t.client != nil {
		t.client.Resume()
	}
}

func (*upstreamSide) OnTimeout(*reactor.Conn) {}

func (t *upstreamSide) OnClose(_ *reactor.Conn, cause error) {
	if t.client != nil {
		passClose(t.client, cause)
	}
}
