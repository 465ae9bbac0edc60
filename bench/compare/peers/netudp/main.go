// Command netudp is the standard library's UDP echo: one goroutine that reads and writes a net.UDPConn, and allocates nothing.
package main

import (
	"flag"
	"net"

	"github.com/rota/rota/bench/compare/internal/peer"
)

func main() {
	address := flag.String("udp", peer.Address, "`address` to listen on")
	flag.Parse()
	socket, err := net.ListenPacket("udp4", *address)
	if err != nil {
		peer.Fail(err)
	}
	conn := socket.(*net.UDPConn)
	peer.Announce("udp", conn.LocalAddr().String())
	for buffer := make([]byte, 64<<10); ; {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			peer.Fail(err)
		}
		_, _ = conn.WriteToUDPAddrPort(buffer[:n], from) // The client counts it as lost.
	}
}
