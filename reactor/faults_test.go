package reactor_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestResetsAtRandomNeverLoseBytesUnreported(t *testing.T) {
	faults, data := rig.Choppy, payload()[:256<<10]
	faults.Reset = 0.03
	whole, cut := 0, 0
	for seed := range uint64(20) {
		rig.Simulate(t, rig.Seed(t)+seed, faults, func(r *rig.Rig) {
			w := start(r, reactor.Config{})
			for range 4 {
				p, client := w.accept(echo)
				sendAll(client, data)
				got, readErr := io.ReadAll(client)
				switch err := rig.Receive(w, p.closed); {
				case !bytes.HasPrefix(data, got):
					w.Fatal("the echo was garbled")
				case len(got) == len(data):
					whole++
				case err == nil || readErr == nil:
					w.Fatalf("only %d bytes came back, but OnClose got %v and the client %v", len(got), err, readErr)
				default:
					cut++
				}
			}
		})
	}
	if whole == 0 || cut == 0 {
		t.Errorf("%d echoes were whole and %d cut: the test needs both", whole, cut)
	}
}
