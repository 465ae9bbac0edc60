package reactor_test

import (
	"os"
	"testing"
	"time"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestSilentPeerIsClosedByTheReadTimeout(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		w.do(func() { p.SetReadTimeout(brief) })
		w.wantEOF(client)
		w.Must(client.Close())
		err := rig.Receive(w, p.closed)
		w.wantErr(err, reactor.ErrReadTimeout)
		w.wantErr(err, os.ErrDeadlineExceeded)
	})
}

// patient keeps its connection, and reports when it timed out.
type patient struct {
	reactor.Funcs
	timedOut chan time.Time
}

func (h patient) OnTimeout(*reactor.Conn) { h.timedOut <- time.Now() }

func (w *world) timeouts(p *probe) <-chan time.Time {
	h := patient{p.Funcs, make(chan time.Time, 1)}
	w.do(func() { p.SetHandler(h) })
	return h.timedOut
}

func (w *world) wantAbout(got, want time.Duration) {
	w.Helper()
	if got < want || got > want+brief {
		w.Errorf("it took %v, want %v", got, want)
	}
}

func TestTimeoutHandlerMayKeepTheConnection(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		timeouts := w.timeouts(p)
		w.do(func() { p.SetReadTimeout(1) })
		rig.Receive(w, timeouts)
		w.wantEcho(client)
	})
}

func TestLastReadTimeoutToBeSetCounts(t *testing.T) {
	onVirtualTime(t, reactor.Config{}, func(w *world) {
		p, _ := w.accept(echo)
		timeouts := w.timeouts(p)
		for _, first := range []time.Duration{time.Second, time.Hour} {
			began := time.Now()
			w.do(func() { p.SetReadTimeout(first); p.SetReadTimeout(5 * time.Second) })
			w.wantAbout(rig.Receive(w, timeouts).Sub(began), 5*time.Second)
		}
		w.do(func() { p.SetReadTimeout(time.Second); p.SetReadTimeout(0) })
		if time.Sleep(2 * time.Hour); len(timeouts) > 0 {
			w.Error("a cleared timeout fired")
		}
	})
}

func TestReadTimeoutStandsStillWhilePaused(t *testing.T) {
	onVirtualTime(t, reactor.Config{}, func(w *world) {
		p, _ := w.accept(echo)
		timeouts, began := w.timeouts(p), time.Now()
		w.do(func() { p.SetReadTimeout(10 * time.Second) })
		time.Sleep(4 * time.Second)
		w.do(p.Pause)
		time.Sleep(time.Hour)
		w.do(p.Resume)
		w.wantAbout(rig.Receive(w, timeouts).Sub(began), time.Hour+10*time.Second)
	})
}

func TestRequestThatWaitedOutAStallIsAnswered(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(reactor.Funcs{Data: func(c *reactor.Conn, p []byte) {
			c.SetReadTimeout(0)
			put(c, p)
		}})
		w.do(func() {
			p.SetReadTimeout(time.Millisecond)
			if _, err := client.Write([]byte("?")); err != nil {
				w.Error(err)
			}
			time.Sleep(brief) // the stall; timers come before the next poll
		})
		w.wantBytes(client, []byte("?"))
		w.wantOpen(p)
	})
}

func TestPeerThatStopsReadingIsAborted(t *testing.T) {
	each(t, reactor.Config{WriteTimeout: brief}, func(w *world) {
		p, _ := w.accept(echo)
		w.write(p, payload()[:plenty])
		w.wantClosed(p, reactor.ErrWriteTimeout)
	})
}

func TestSlowSteadyReaderIsKept(t *testing.T) {
	onVirtualTime(t, reactor.Config{WriteTimeout: time.Second}, func(w *world) {
		p, client := w.accept(echo)
		w.write(p, payload()[:1<<20])
		for i := range 20 {
			time.Sleep(900 * time.Millisecond)
			w.wantBytes(client, payload()[i:i+1])
		}
		w.wantOpen(p)
		w.wantClosed(p, reactor.ErrWriteTimeout)
	})
}

func TestQuietTimeBeforeAStallIsNotHeldAgainstThePeer(t *testing.T) {
	const timeout = 40 * time.Second
	rig.Simulate(t, 1, sim.Faults{}, func(r *rig.Rig) {
		w := start(r, reactor.Config{WriteTimeout: timeout})
		p, client := w.accept(echo)
		// A first stall ends with the queue empty and the network exactly full.
		w.write(p, payload()[:1<<20])
		var queued int
		w.settle()
		w.do(func() { queued = p.Buffered() })
		w.wantBytes(client, payload()[:queued])
		time.Sleep(timeout / 5)

		began := time.Now()
		w.write(p, []byte("x"))
		if w.wantClosed(p, reactor.ErrWriteTimeout); time.Since(began) < timeout {
			w.Errorf("the peer had only %v", time.Since(began))
		}
	})
}

func TestPeerThatWaitedForAStalledLoopHasTimeToAnswer(t *testing.T) {
	for _, inTimer := range []bool{false, true} {
		onVirtualTime(t, reactor.Config{}, func(w *world) {
			p, client := w.accept(echo)
			timeouts := w.timeouts(p)
			stall := func() {
				p.SetReadTimeout(time.Second)
				put(p.Conn, []byte("go on")) // it leaves only after the stall
				time.Sleep(2 * time.Second)
			}
			if inTimer {
				w.do(func() { p.Loop().SetTimeout(0, stall) })
			} else {
				w.do(stall)
			}
			w.wantBytes(client, []byte("go on"))
			resumed := time.Now()
			w.wantAbout(rig.Receive(w, timeouts).Sub(resumed), 2*time.Second)
		})
	}
}
