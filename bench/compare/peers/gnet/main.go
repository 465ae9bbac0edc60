//go:build linux

// Command gnet is the gnet peer: a canned HTTP reply and an echo, each with
// event loops of its own, or else a UDP echo.
package main

import (
	"flag"
	"fmt"
	"net/netip"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/rota/rota/bench/compare/internal/peer"
)

func main() {
	work := flag.String("work", "plaintext", "what every request is taken for: plaintext, close, json, download or upload")
	workers := flag.Int("workers", 1, "event loops for HTTP")
	udp := flag.String("udp", "", "`address` of a UDP echo, which is then all that it serves")
	flag.Parse()
	if *udp != "" {
		peer.Fail(gnet.Run(&echoServer{announcer{protocol: "udp"}}, "udp4://"+*udp, gnet.WithNumEventLoop(1)))
	}
	handler, err := newHTTPServer(*work)
	if err != nil {
		peer.Fail(err)
	}
	options := []gnet.Option{gnet.WithTicker(true)}
	if *work == "upload" {
		options = append(options, gnet.WithReadBufferCap(2*len(peer.Filler))) // A request fits in one read.
	}
	go serve(&echoServer{announcer{protocol: "echo"}}, 1)
	serve(handler, *workers, options...)
}

func serve(handler gnet.EventHandler, loops int, options ...gnet.Option) {
	// With ReusePort a lone loop accepts for itself, so no acceptor thread competes
	// with it for the one core. Several would each get a port of their own.
	options = append(options, gnet.WithNumEventLoop(loops), gnet.WithReusePort(loops == 1), gnet.WithTCPNoDelay(gnet.TCPNoDelay))
	peer.Fail(gnet.Run(handler, "tcp4://"+peer.Address, options...))
}

// announcer is the base of both handlers. It logs the bound address on boot.
type announcer struct {
	gnet.BuiltinEventEngine
	protocol string
}

func (a *announcer) OnBoot(engine gnet.Engine) gnet.Action {
	address, err := boundAddress(engine)
	if err != nil {
		peer.Fail(err)
	}
	peer.Announce(a.protocol, address.String())
	return gnet.None
}

// boundAddress asks the socket, because gnet does not report which port it got.
func boundAddress(engine gnet.Engine) (netip.AddrPort, error) {
	fd, err := engine.Dup()
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("duplicate the listener: %w", err)
	}
	defer unix.Close(fd)
	name, err := unix.Getsockname(fd)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("read the listener's address: %w", err)
	}
	inet := name.(*unix.SockaddrInet4)
	return netip.AddrPortFrom(netip.AddrFrom4(inet.Addr), uint16(inet.Port)), nil
}
