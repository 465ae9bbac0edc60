//go:build !race

// Under the race detector sync.Pool drops things at random, so allocations cannot be counted.

package server_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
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
		s.handle("POST /borrow", func(w *server.Response, r *server.Request) error {
			_, err := r.BorrowBody()
			return errors.Join(err, httpHello(w, r))
		})
		c, buf := s.dial(""), make([]byte, 16<<10)
		for request, depth := range map[string]int{
			httpHead("GET /hello", "Accept: */*"):             1,
			httpHead("GET /items/7", "Accept: */*"):           16,
			httpPost("/borrow", strings.Repeat("x", 100<<10)): 1,
		} {
			requests := []byte(strings.Repeat(request, depth))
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
				s.Errorf("%d of %.12q allocate %v times", depth, request, allocs)
			}
		}
	})
}
