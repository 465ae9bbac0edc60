//go:build !race

// Under the race detector sync.Pool drops things at random, so allocations cannot be counted.

package server_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/rota/rota/internal/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

func TestPlaintextThroughTheRouterOnEpollAllocatesNothing(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver != string(reactor.Epoll) {
			r.Skip("only epoll promises this")
		}
		s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
		s.handle("GET /items/{id}", httpHello)
		c, buf := s.dial(""), make([]byte, 16<<10)
		for path, depth := range map[string]int{"/hello": 1, "/items/7": 16} {
			requests := []byte(strings.Repeat(httpHead("GET "+path, "Accept: */*"), depth))
			allocs := testing.AllocsPerRun(200, func() {
				_, err := c.Write(requests)
				for have, n := 0, 0; err == nil && bytes.Count(buf[:have], []byte("hello")) < depth; have += n {
					n, err = c.Read(buf[have:])
				}
				if err != nil {
					s.Fatal(err)
				}
			})
			if allocs > 0 {
				s.Errorf("%d requests for %s allocate %v times", depth, path, allocs)
			}
		}
	})
}
