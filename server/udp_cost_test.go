//go:build !race

package server_test

import (
	"net"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

func TestUDPEchoOnEpollAllocatesNothing(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver != string(reactor.Epoll) {
			r.Skip("only epoll promises this")
		}
		s := udpStart(r, server.Config{}, ":0", server.UDPHandler{Datagram: udpEcho})
		client := r.DialUDP(&net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: s.addr.Port})
		for _, size := range []int{64, 10 << 10} {
			message := make([]byte, size)
			allocs := testing.AllocsPerRun(200, func() {
				_, err := client.Write(message)
				if err == nil {
					_, err = client.Read(message)
				}
				if err != nil {
					r.Fatal(err)
				}
			})
			if allocs > 0 {
				r.Errorf("an echo of %d bytes allocates %v times", size, allocs)
			}
		}
	})
}
