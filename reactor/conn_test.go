package reactor_test

import (
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestPauseHoldsBackDataAndTheEnd(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		w.do(p.Pause)
		w.Must(rig.Receive(w, sendAll(client, []byte("held"))))
		w.settle()
		if w.wantOpen(p); w.received(p) != 0 {
			w.Fatal("a paused connection delivered bytes")
		}
		w.do(p.Resume)
		w.wantBytes(client, []byte("held"))
		w.wantEOF(client)
	})
}

func TestPausingAfterEveryReadLosesNothing(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		paused := false
		_, client := w.accept(reactor.Funcs{Data: func(c *reactor.Conn, p []byte) {
			if paused {
				w.Error("OnData came during a pause")
			}
			put(c, p)
			c.Pause()
			paused = true
			w.loop.SetTimeout(0, func() { paused = false; c.Resume() })
		}})
		sendAll(client, payload()[:1<<20])
		w.wantBytes(client, payload()[:1<<20])
		w.wantEOF(client)
	})
}

func TestBytesThatArriveWithTheFINComeBeforeTheEnd(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		_, client := w.accept(reactor.Funcs{Data: put, End: func(c *reactor.Conn) {
			put(c, []byte(", end"))
			c.Close()
		}})
		resume := w.stall()
		w.Must(rig.Receive(w, sendAll(client, []byte("last"))))
		resume()
		w.wantBytes(client, []byte("last, end"))
		w.wantEOF(client)
	})
}

func TestPeerThatHalfClosedIsStillWrittenTo(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		ended := make(chan struct{})
		p, client := w.accept(reactor.Funcs{End: func(*reactor.Conn) { close(ended) }})
		w.Must(client.CloseWrite())
		rig.Receive(w, ended)
		w.write(p, []byte("late"))
		w.do(p.CloseWrite)
		w.wantBytes(client, []byte("late"))
		w.wantEOF(client)
		w.wantClosed(p, nil)
	})
}

func TestHalfClosedConnectionStillReads(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(reactor.Funcs{End: stayOpen})
		w.write(p, []byte("bye"))
		var err error
		w.do(func() {
			p.CloseWrite()
			_, err = p.Write([]byte("more"))
		})
		w.wantErr(err, reactor.ErrClosed)
		w.wantBytes(client, []byte("bye"))
		w.wantEOF(client)
		w.Must(rig.Receive(w, sendAll(client, []byte("late"))))
		if w.wantClosed(p, nil); w.received(p) != len("late") {
			w.Error("input after the half-close was lost")
		}
	})
}

func TestClientThatSends32MiBAndHalfClosesGetsItAllBack(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		sendAll(client, payload())
		w.wantBytes(client, payload())
		w.wantEOF(client)
		w.wantClosed(p, nil)
	})
}

func TestNewHandlerGetsTheLaterEvents(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(reactor.Funcs{})
		next := w.newProbe(echo)
		w.do(func() { p.SetHandler(next.Funcs) })
		w.wantEcho(client)
		w.Must(client.Close())
		w.wantClosed(next, nil)
	})
}
