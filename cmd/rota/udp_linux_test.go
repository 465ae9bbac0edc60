package main

import (
	"net"
	"strings"
	"testing"
)

func TestUDPEchoAnswersInBothModesAndAfterAReload(t *testing.T) {
	for _, mode := range []string{"worker", "process"} {
		t.Run(mode, func(t *testing.T) {
			h := newHost(t)
			p := h.demo("--udp", anyPort, "--mode", mode)
			address, err := net.ResolveUDPAddr("udp", p.address("udp"))
			h.Must(err)
			peer, got := h.DialUDP(address), make([]byte, 1<<16)
			expectEchoes := func() {
				for _, text := range []string{"hello", "", strings.Repeat("x", 65507)} {
					send(t, peer, text)
					if n, err := peer.Read(got); err != nil || string(got[:n]) != text {
						t.Fatalf("sent %d bytes, and got %d, %v", len(text), n, err)
					}
				}
			}
			expectEchoes()
			if mode == "process" {
				h.succeed("reload")
				expectEchoes()
			}
		})
	}
}
