package cluster

// This file is a worker process's side of the lending of UDP sockets.

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/internal/ipc/workerlink"
)

// borrowUDP reads from a socket that the primary has lent. It may have had the same one before.
func (pc *primaryChannel) borrowUDP(ln *Listener, lent fdpass.Socket) {
	if s := pc.findUDP(ln.index, lent.Number); s != nil {
		unix.Close(lent.FD)
		s.start()
		return
	}
	var s *udpSocket
	port, err := pc.importer.ImportUDP(lent.FD)
	if err == nil {
		s, err = pc.worker.openUDP(ln, lent.Number, port)
	}
	if err != nil {
		pc.worker.loop.Logger().Error("cannot read datagrams; retrying", "address", ln.address, "error", err)
		pc.worker.loop.SetTimeout(retryUDPAfter, func() { pc.returnUDP(ln.index, lent.Number) })
		return
	}
	s.start()
}

// retryUDPAfter is how long a worker keeps a socket that it cannot use, as at the descriptor limit. The primary then lends it again.
const retryUDPAfter = 250 * time.Millisecond

func (pc *primaryChannel) findUDP(listener, number int) *udpSocket {
	for _, s := range pc.worker.udp {
		if s.listener.index == listener && s.number == number {
			return s
		}
	}
	return nil
}

func (pc *primaryChannel) recallUDP(id workerlink.UDPSocket) {
	if s := pc.findUDP(id.Listener, id.Number); s != nil && s.state != udpIdle {
		s.giveBack()
	} else {
		pc.returnUDP(id.Listener, id.Number)
	}
}

func (pc *primaryChannel) returnUDP(listener, number int) {
	pc.link.Send(workerlink.Message{ReturnedUDP: &workerlink.UDPSocket{Listener: listener, Number: number}})
}
