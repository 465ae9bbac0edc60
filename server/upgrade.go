package server

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
)

// Protocol is one that an HTTP/1.1 connection can be upgraded to, and that a
// [TCPHandler] then serves. Package websocket is built on it.
type Protocol[S any] struct {
	protocolHidden[S] //nolint:unused // reached through package seam

	name string
	open stateOpener[S]
}

type protocolHidden[S any] = seam.Hidden[protocolHooks[S]] //nolint:unused // reached through package seam

// restorers has a restorer for each of a worker process's protocols whose connections can move.
var restorers sync.Map

func findRestorer(protocol string) restorer {
	found, _ := restorers.Load(protocol)
	restore, _ := found.(restorer)
	return restore
}

// NewProtocol returns the protocol of that name in the Upgrade field, or what is wrong with h.
func NewProtocol[S any](name string, h TCPHandler[S]) (*Protocol[S], error) {
	if base, version, versioned := strings.Cut(name, "/"); !http1.ValidName(base) || versioned && !http1.ValidName(version) {
		return nil, fmt.Errorf("%q is not a valid name for a protocol", name)
	}
	p, key := &Protocol[S]{name: name}, fmt.Sprintf("for %s named %q", name, h.Name)
	open, restore, err := h.stateOpener(key, seam.Open(p))
	if err != nil {
		return nil, err
	}
	if restore != nil && workerlink.IsWorker() {
		if _, taken := restorers.LoadOrStore(key, restore); taken {
			return nil, fmt.Errorf("two handlers that have Save have the Name %q: in process mode each needs its own", h.Name)
		}
	}
	p.open = open
	return p, nil
}

// Check returns a [*StatusError] of 426 or 400 unless r asks for the protocol.
func (p *Protocol[S]) Check(w *Response, r *Request) error {
	var connection, upgrade string
	proto, err := exchange.TryRead(r.handle(), func(r *exchange.Request) string {
		connection, upgrade = r.Transport.HeaderList("Connection"), r.Transport.HeaderList("Upgrade")
		return r.Transport.Proto()
	})
	switch {
	case err != nil:
		return err
	case proto != "HTTP/1.1":
		return Error(http.StatusBadRequest, "an upgrade to "+p.name+" needs HTTP/1.1")
	case !exchange.HasToken(connection, "upgrade") || !exchange.HasToken(upgrade, p.name):
		p.offer(w)
		return Error(http.StatusUpgradeRequired, "this address speaks "+p.name)
	case r.ContentLength() != 0:
		return Error(http.StatusBadRequest, "a request for an upgrade cannot have a body")
	default:
		return nil
	}
}

func (p *Protocol[S]) offer(w *Response) {
	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", p.name)
}

// Switch answers 101, unless Check fails. When the HTTP handler has returned nil, and so
// has given back its permits, the connection passes to the TCPHandler with this state.
// HTTP's timeouts end there, and bytes that came with the request are the first input.
func (p *Protocol[S]) Switch(w *Response, r *Request, state S) error {
	return w.handle().Send(func(sending *exchange.Response) error {
		if sending.Committed {
			return exchange.ErrCommitted
		}
		if err := p.Check(w, r); err != nil {
			return err
		}
		p.offer(w)
		worker, client := sending.Request.Service.Worker, sending.Request.ForwardedClient()
		sending.UpgradeTo = func(c *reactor.Conn) reactor.Handler {
			exchange.SetForwardedAddr(c, client)
			return p.open(worker, c, state)
		}
		return sending.CommitSwitch()
	})
}
