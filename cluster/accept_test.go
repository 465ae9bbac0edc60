package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/internal/testing/rig"
)

func TestConnectionsAreDealtInTurn(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		_, ln := serve(r, Config{Workers: 3}, identify)
		expectEqual(r, answers(r, ln, 7), 0, 1, 2, 0, 1, 2, 0)
	})
}

func TestEachListenerHasItsOwnRotation(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f := newFixture(r, Config{Workers: 2})
		a, b := f.Listen(anyPort, identify), f.Listen(anyPort, identify)
		r.Must(f.begin())
		var got []int
		for _, ln := range []*Listener{a, b, a, b} {
			got = append(got, answer(r, call(r, ln)))
		}
		expectEqual(r, got, 0, 0, 1, 1)
	})
}

func TestStalledWorkerIsSkippedUntilItRecovers(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 3}, identify)
		release := f.stall(1)
		settle(r)
		began := time.Now()
		expectEqual(r, answers(r, ln, 4), 0, 2, 0, 2)
		if waited := time.Since(began); waited > 0 {
			r.Errorf("clients waited %v for the stalled worker", waited)
		}
		release()
		settle(r)
		expectEqual(r, answers(r, ln, 3), 0, 1, 2)
	})
}

func TestConnectionDealtAsAWorkerStallsIsServedByAnother(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 2}, identify)
		f.stall(0)
		expectEqual(r, answers(r, ln, 3), 1, 1, 1)
	})
}

func TestAcceptingGoesOnWhileAllWorkersAreStalled(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 2}, identify)
		f.stall(0)
		release := f.stall(1)
		r.Eventually("both are stalled", f.workers[1].stalled)
		clients := crowd(r, ln, 6)
		r.Eventually("all are accepted", func() bool { return ln.Connections() == len(clients) })
		release()
		for _, client := range clients {
			expectEqual(r, []int{answer(r, client)}, 1)
		}
	})
}

func TestFullInboxesPauseAcceptingUntilAWorkerRecovers(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 2, MaxConnections: 3 * balance.InboxSize}, identify)
		f.stall(0)
		release := f.stall(1)
		clients := crowd(r, ln, 2*balance.InboxSize+5)
		settle(r)
		expectEqual(r, []int{ln.Connections()}, 2*balance.InboxSize)
		release()
		for _, client := range clients {
			answer(r, client)
		}
	})
}

func TestBurstOfSeveralBatchesIsServed(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		f, ln := serve(r, Config{Workers: workers}, identify)
		// The system's backlog may be too short to hold the burst for a stalled loop.
		release := func() {}
		if r.Simulated() {
			release = f.stall(0)
		}
		clients := crowd(r, ln, 3*(acceptor.Batch+1))
		release()
		served := make([]int, workers)
		for _, client := range clients {
			served[answer(r, client)]++
			client.Close()
		}
		if r.Simulated() && slices.Min(served) != slices.Max(served) {
			r.Errorf("the shares are %v", served)
		}
		r.Eventually("all are closed", func() bool { return ln.Connections() == 0 })
		r.Must(f.shutDown())
	})
}

func crowd(r *rig.Rig, ln *Listener, n int) (clients []rig.Client) {
	r.Helper()
	for range n {
		clients = append(clients, call(r, ln))
	}
	return clients
}
