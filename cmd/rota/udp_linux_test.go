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

func TestEveryWorkersSocketKeepsToTheFamilyOfItsAddress(t *testing.T) {
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6:", err)
	}
	probe.Close()
	for _, mode := range []string{"worker", "process"} {
		t.Run(mode, func(t *testing.T) {
			h := newHost(t)
			p := h.demo("--udp", "udp6://:0", "--echo", "tcp6://:0", "--policy", "kernel", "--mode", mode)
			onIPv4 := func(protocol string) string { return strings.Replace(p.address(protocol), "[::]", "127.0.0.1", 1) }
			h.Eventually("IPv4 is free", func() bool { // another test's client may have the port for a moment
				socket, udpErr := net.ListenPacket("udp", onIPv4("udp"))
				if udpErr == nil {
					socket.Close()
				}
				ln, tcpErr := net.Listen("tcp", onIPv4("echo"))
				return tcpErr == nil && ln.Close() == nil && udpErr == nil
			})
		})
	}
}
