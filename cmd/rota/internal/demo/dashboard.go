package demo

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// Dashboard is where the admin endpoint listens, for the front page's link. The zero value has no link.
// In process mode only the primary knows the address, and tells each worker.
type Dashboard struct {
	address atomic.Pointer[netip.AddrPort]
	channel *cluster.Channel[netip.AddrPort, struct{}] // nil outside process mode
}

// Attach must precede srv's start.
func (d *Dashboard) Attach(srv *server.Server) (err error) {
	if srv.Role() == cluster.Standalone {
		return nil
	}
	d.channel, err = server.NewChannel(srv, cluster.ChannelConfig[netip.AddrPort, struct{}]{
		Name: "dashboard",
		OnWorker: func(_ *scheduler.Task, _ *cluster.Worker, address netip.AddrPort) (struct{}, error) {
			d.address.Store(&address)
			return struct{}{}, nil
		},
	})
	return err
}

// Set records the address, unless it is one that no browser can open.
func (d *Dashboard) Set(address net.Addr) {
	if tcp, ok := address.(*net.TCPAddr); ok {
		d.address.Store(new(tcp.AddrPort()))
		d.Announce()
	}
}

// Announce tells the worker processes. Call it whenever one has begun to serve.
func (d *Dashboard) Announce() {
	if address := d.address.Load(); address != nil && d.channel != nil {
		_ = d.channel.BroadcastBlocking(context.Background(), *address) // a page without the link will do
	}
}

// url returns the link for a client that reached the demo under host, or "" if there is none.
func (d *Dashboard) url(host string) string {
	address := d.address.Load()
	if address == nil {
		return ""
	}
	name := address.Addr().Unmap().String()
	if address.Addr().Unmap().IsUnspecified() {
		name = (&url.URL{Host: host}).Hostname()
	}
	return "http://" + net.JoinHostPort(name, strconv.Itoa(int(address.Port()))) + "/"
}
