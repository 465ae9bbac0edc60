//go:build !race

// The race detector changes what is allocated.

package websocket_test

import (
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

// openBare leaves a WebSocket open as a bare descriptor, so that its client is not on the heap.
func (s *site) openBare(compressed bool) (fd int) {
	socket, err := net.Dial("tcp", s.addr.String())
	s.Must(err)
	defer socket.Close()
	c := s.speakOn(socket.(rig.Client))
	if compressed {
		c.ask(request(chromiumOffer), 101)
		c.send(compressedText(prose(1024)))
		c.wantCompressed(prose(1024))
	} else {
		c.ask(request(), 101)
		c.roundTrip("hello")
	}
	raw, err := socket.(syscall.Conn).SyscallConn()
	s.Must(err)
	s.Must(raw.Control(func(original uintptr) { fd, err = syscall.Dup(int(original)) }))
	s.Must(err)
	return fd
}

func TestIdleConnectionOnEpollIsSmall(t *testing.T) {
	for name, compressed := range map[string]bool{"plain": false, "compressed": true} {
		t.Run(name, func(t *testing.T) {
			onEpoll(t, compressing, func(s *site) {
				const connections = 400
				defer syscall.Close(s.openBare(compressed)) // to warm up
				before := rig.LiveHeap()
				for range connections {
					defer syscall.Close(s.openBare(compressed))
				}
				each := (rig.LiveHeap() - before) / connections
				if s.Logf("%d bytes each", each); each > 768 {
					s.Fail()
				}
			})
		})
	}
}

func TestEchoOnEpollAllocatesNothing(t *testing.T) {
	onEpoll(t, setup{}, func(s *site) {
		const maskSize = 4
		c, message := s.open(), []byte(text(strings.Repeat("x", 200)))
		reply := make([]byte, len(message)-maskSize)
		equal(s, "allocations", 0, testing.AllocsPerRun(200, func() {
			_, err := c.Write(message)
			if err == nil {
				_, err = io.ReadFull(c.in, reply)
			}
			if err != nil {
				s.Fatal(err)
			}
		}))
	})
}
