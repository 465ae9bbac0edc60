//go:build !race

// Under the race detector sync.Pool drops things at random, so allocations cannot be counted.

package observe_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

func TestMeasuredRequestsAllocateNothing(t *testing.T) {
	s := newSite(&rig.Rig{T: t})
	s.mux.Handle("GET /other", hello)
	s.start()
	c, buf := s.Dial(s.addr), make([]byte, 16<<10)
	const depth = 16
	requests := []byte(strings.Repeat(getOf("/hello/you")+getOf("/other"), depth/2))
	allocs := testing.AllocsPerRun(1000, func() {
		_, err := c.Write(requests)
		for have, n := 0, 0; err == nil && bytes.Count(buf[:have], []byte("hello")) < depth; have += n {
			n, err = c.Read(buf[have:])
		}
		s.Must(err)
	})
	if allocs > 0 {
		t.Errorf("%d requests allocate %v times", depth, allocs)
	}
	c.Close()
	s.await(`rota_http_requests_total{status="200"}`, 1001*depth)
}
