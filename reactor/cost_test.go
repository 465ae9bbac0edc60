//go:build !race

// Under the race detector sync.Pool drops things at random, so allocations cannot be counted.

package reactor_test

import (
	"io"
	"testing"
	"time"
	"unsafe"

	"github.com/rota/rota/reactor"
)

func TestEchoOnEpollAllocatesNothing(t *testing.T) {
	onSockets(t, func(w *world) {
		if w.Driver != string(reactor.Epoll) {
			w.Skip("only epoll promises this")
		}
		_, client := w.accept(reactor.Funcs{Data: func(c *reactor.Conn, p []byte) {
			c.SetReadTimeout(time.Minute)
			put(c, p)
		}})
		for _, size := range []int{64, 10 << 10, 64 << 10} { // one chunk, several, and none
			buf := make([]byte, size)
			allocs := testing.AllocsPerRun(200, func() {
				_, err := client.Write(buf)
				if err == nil {
					_, err = io.ReadFull(client, buf)
				}
				if err != nil {
					w.Fatal(err)
				}
			})
			if allocs > 0 {
				w.Errorf("an echo of %d bytes allocates %v times", size, allocs)
			}
		}
	})
}

func TestResettingAReadTimeoutAllocatesNothing(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, _ := w.accept(echo)
		w.do(func() {
			d := time.Hour
			if allocs := testing.AllocsPerRun(100, func() { d -= time.Second; p.SetReadTimeout(d) }); allocs > 0 {
				w.Errorf("it allocates %v times", allocs)
			}
		})
	})
}

func TestConnStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(reactor.Conn{}); size > 160 {
		t.Errorf("a Conn takes %d bytes", size)
	}
}
