package server

import (
	"net"
	"net/netip"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

// Guard makes each request hold one of sem's permits while its handler runs, and until
// its client has taken all but the end of the reply.
// Use it on a route or a group with [Mux.With], or on everything with [Mux.Use].
//
// A request that is refused gets 429 with Retry-After, before its body is read,
// and 503 once sem is closed. A waiter whose client leaves gives up its place.
// A handler that acquires a permit itself, say with a weight, gets the same by
// returning the error, unless that is [semaphore.ErrTooHeavy], which is its own fault.
func Guard(sem *semaphore.Semaphore) Middleware {
	return guard(func(t *scheduler.Task, _ *Request) (*semaphore.Permit, error) { return sem.Acquire(t, 1) })
}

// GuardBy is [Guard] with a limit for each key, such as [Request.ClientKey].
func GuardBy[K comparable](sem *semaphore.Keyed[K], key func(*Request) K) Middleware {
	return guard(func(t *scheduler.Task, r *Request) (*semaphore.Permit, error) { return sem.Acquire(t, key(r), 1) })
}

func guard(acquire func(*scheduler.Task, *Request) (*semaphore.Permit, error)) Middleware {
	return func(next HandlerFunc) HandlerFunc {
		return func(w *Response, r *Request) error {
			state, err := r.handle().InOwnTask()
			if err != nil {
				return err
			}
			permit, err := acquire(state.Task, r)
			if err != nil {
				return err
			}
			defer state.Response.ReleaseAfterSending(permit)
			return next(w, r)
		}
	}
}

// GuardFrames returns a [TCPHandler.Frame] that holds one of sem's permits while
// handle runs. The connection's further input backs up while a frame waits. If
// it is refused, or its peer finishes sending meanwhile, refused is called to
// answer it; if that is nil, the connection is closed with the cause.
func GuardFrames[S any](
	sem *semaphore.Semaphore,
	handle func(c *Conn[S], frame []byte) error,
	refused func(c *Conn[S], frame []byte, cause error) error,
) func(*Conn[S], []byte) error {
	acquire := func(t *scheduler.Task, _ *Conn[S]) (*semaphore.Permit, error) { return sem.Acquire(t, 1) }
	return guardFrames(acquire, handle, refused)
}

// GuardFramesBy is [GuardFrames] with a limit for each key, such as [Conn.ClientKey].
func GuardFramesBy[S any, K comparable](
	sem *semaphore.Keyed[K],
	key func(*Conn[S]) K,
	handle func(c *Conn[S], frame []byte) error,
	refused func(c *Conn[S], frame []byte, cause error) error,
) func(*Conn[S], []byte) error {
	acquire := func(t *scheduler.Task, c *Conn[S]) (*semaphore.Permit, error) { return sem.Acquire(t, key(c), 1) }
	return guardFrames(acquire, handle, refused)
}

func guardFrames[S any](
	acquire func(*scheduler.Task, *Conn[S]) (*semaphore.Permit, error),
	handle func(*Conn[S], []byte) error,
	refused func(*Conn[S], []byte, error) error,
) func(*Conn[S], []byte) error {
	return func(c *Conn[S], frame []byte) error {
		permit, err := acquire(c.Task(), c)
		defer permit.Release()
		return handleOrRefuse(c, frame, err, handle, refused)
	}
}

func handleOrRefuse[S any](
	c *Conn[S], frame []byte, refusal error,
	handle func(*Conn[S], []byte) error,
	refused func(*Conn[S], []byte, error) error,
) error {
	switch {
	case refusal == nil:
		return handle(c, frame)
	case refused == nil || c.Task().Err() != nil:
		return refusal
	default:
		return refused(c, frame, refusal)
	}
}

// ClientKey identifies the client for a limit by key: its IPv4 address, or its
// IPv6 /64, since one host usually has all of that. Behind a proxy, set [Config.TrustedProxies]
// or [cluster.Listener.SetProxyProtocol], or it is the proxy's. All direct clients of a Unix
// socket share the zero value.
func (r *Request) ClientKey() netip.Prefix { return clientKey(r.RemoteAddr()) }

// ClientKey is [Request.ClientKey] for a connection.
func (c *Conn[S]) ClientKey() netip.Prefix { return clientKey(c.RemoteAddr()) }

func clientKey(remote net.Addr) netip.Prefix {
	tcp, _ := remote.(*net.TCPAddr)
	return prefixOf(tcp.AddrPort().Addr())
}

func prefixOf(ip netip.Addr) netip.Prefix {
	ip = ip.Unmap()
	return netip.PrefixFrom(ip, min(ip.BitLen(), 64)).Masked()
}
