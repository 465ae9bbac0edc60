// Package serve runs an example's handler for its tests.
package serve

import (
	"context"
	"net"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

// TCP serves h on a free port until the test ends.
func TCP(r *rig.Rig, h server.TCPService) net.Addr {
	return start(r, func(srv *server.Server) *cluster.Listener { return srv.TCP("127.0.0.1:0", h) })
}

// HTTP serves h on a free port until the test ends.
func HTTP(r *rig.Rig, h server.Handler) net.Addr {
	return start(r, func(srv *server.Server) *cluster.Listener { return srv.HTTP("127.0.0.1:0", h) })
}

// Both serves tcp and web from one server, each on a free port, until the test ends.
func Both(r *rig.Rig, tcp server.TCPService, web server.Handler) (tcpAddr, webAddr net.Addr) {
	var tcpListener *cluster.Listener
	webAddr = start(r, func(srv *server.Server) *cluster.Listener {
		tcpListener = srv.TCP("127.0.0.1:0", tcp)
		return srv.HTTP("127.0.0.1:0", web)
	})
	return tcpListener.Addr(), webAddr
}

func start(r *rig.Rig, listen func(*server.Server) *cluster.Listener) net.Addr {
	srv := server.New(server.Config{Workers: 2, Driver: reactor.Driver(r.Driver), Logger: r.Logger})
	ln := listen(srv)
	ctx, stop := context.WithCancel(context.Background())
	r.Cleanup(stop)
	r.Must(srv.Start(ctx))
	r.Cleanup(func() {
		stop()
		r.Must(srv.Wait())
	})
	return ln.Addr()
}
