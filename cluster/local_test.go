package cluster

import (
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestEachWorkerHasItsOwnLocalState(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		base := NewLocal(func(w *Worker) int { return 10 * w.ID() })
		count := NewLocal[int](nil)
		_, ln := serve(r, Config{Workers: 2}, func(w *Worker, c *reactor.Conn) reactor.Handler {
			*base.Get(w) += 100
			*count.Get(w)++
			return reactor.Funcs{Data: func(*reactor.Conn, []byte) {
				_, _ = c.Write([]byte{byte(*base.Get(w) + *count.Get(w))})
			}}
		})
		expectEqual(r, answers(r, ln, 4), 101, 111, 202, 212)
	})
}
