package reactor_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// Reads shrink as the budget fills, even below what a batch has read ahead of them.
func TestInputArrivesWholeWhileTheBudgetIsExhausted(t *testing.T) {
	held := int(budget.Limit())
	budget.AddShared(held)
	defer budget.AddShared(-held)
	data := make([]byte, 20<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	each(t, reactor.Config{}, func(w *world) {
		const clients = 4
		arrived := make(chan []byte, clients)
		var all []rig.Client
		for range clients {
			var got []byte
			_, client := w.accept(reactor.Funcs{
				Data: func(_ *reactor.Conn, p []byte) { got = append(got, p...) },
				End:  func(c *reactor.Conn) { arrived <- got; c.Close() },
			})
			all = append(all, client)
		}
		resume := w.stall() // so that they are read as one batch
		for _, client := range all {
			w.send(client, string(data[:6<<10]))
		}
		resume()
		for _, client := range all {
			w.send(client, string(data[6<<10:]))
			w.Must(client.CloseWrite())
			if got := rig.Receive(w, arrived); !bytes.Equal(got, data) {
				w.Errorf("%d of %d bytes arrived", len(got), len(data))
			}
		}
	})
}
