package cluster

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestClientsWaitAtAListenersLimit(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		f := newFixture(r, Config{Workers: workers})
		limited, free := f.Listen(anyPort, identify), f.Listen(anyPort, identify)
		limited.SetMaxConnections(1)
		r.Must(f.begin())
		first := call(r, limited)
		answer(r, first)
		second, third := call(r, limited), call(r, limited)
		r.AwaitLog("at the connection limit")
		answers(r, free, 2)
		settle(r)
		expectEqual(r, []int{limited.Connections(), free.Connections()}, 1, 2)

		first.Close()
		answer(r, second)
		settle(r)
		expectEqual(r, []int{limited.Connections()}, 1)

		limited.SetMaxConnections(0)
		answer(r, third)
	})
}

func TestClientsWaitAtTheTotalLimit(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		f := newFixture(r, Config{Workers: workers, MaxConnections: 2})
		a, b := f.Listen(anyPort, identify), f.Listen(anyPort, identify)
		r.Must(f.begin())
		first := call(r, a)
		answer(r, first)
		answer(r, call(r, a))
		waiting := call(r, b)
		r.AwaitLog("at the connection limit")
		settle(r)
		expectEqual(r, []int{a.Connections(), b.Connections()}, 2, 0)
		first.Close()
		answer(r, waiting)
		expectEqual(r, []int{a.Connections(), b.Connections()}, 1, 1)
	})
}

func TestCrowdAtOneListenerDoesNotTakeAllTheRoom(t *testing.T) {
	sizes(t, simulated, func(r *rig.Rig, workers int) {
		f := newFixture(r, Config{Workers: workers, MaxConnections: 1})
		crowded, quiet := f.Listen(anyPort, identify), f.Listen(anyPort, identify)
		r.Must(f.begin())
		clients := crowd(r, crowded, 3)
		answer(r, clients[0])
		waiting := call(r, quiet)
		settle(r)
		clients[0].Close()
		answer(r, waiting)
	})
}

func TestPanicInOpenGivesItsRoomBack(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		var opened atomic.Bool
		_, ln := serve(r, Config{Workers: workers, MaxConnections: 1}, func(w *Worker, c *reactor.Conn) reactor.Handler {
			if !opened.Swap(true) {
				panic(errBoom)
			}
			return identify(w, c)
		})
		if doomed, err := r.Connect(ln.Addr()); err == nil { // the reset can overtake the dial
			defer doomed.Close()
		}
		r.AwaitLog("boom")
		answer(r, call(r, ln))
	})
}

func TestBoundAddressCanBeRead(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		f := newFixture(r, Config{Workers: 1})
		ln := f.Listen(anyPort, identify)
		if ln.Addr() != nil {
			r.Errorf("the address before the start is %v", ln.Addr())
		}
		r.Must(f.begin())
		if ln.Addr().(*net.TCPAddr).Port == 0 {
			r.Errorf("the address is %v", ln.Addr())
		}
	})
}

func TestMisusingAListenerPanics(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f, ln := serve(r, Config{Workers: 1}, identify)
		for want, misuse := range map[string]func(){
			"after the start": func() { f.Listen(anyPort, identify) },
			"negative":        func() { ln.SetMaxConnections(-1) },
		} {
			func() {
				defer func() { expectMention(r, fmt.Errorf("%v", recover()), want) }()
				misuse()
			}()
		}
	})
}
