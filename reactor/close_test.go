package reactor_test

import (
	"errors"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestLateInputDoesNotDestroyTheReply(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		// The small reply is in the kernel before the upload ends, the large one still queued.
		for _, reply := range [][]byte{[]byte("too large"), payload()[:plenty]} {
			calls := 0
			p, client := w.accept(reactor.Funcs{Data: func(c *reactor.Conn, _ []byte) {
				calls++
				put(c, reply)
				c.Pause()
				c.Close()
			}})
			w.Must(rig.Receive(w, sendAll(client, payload()[:plenty])))
			w.wantBytes(client, reply)
			w.wantEOF(client)
			if w.wantClosed(p, nil); calls != 1 {
				w.Errorf("OnData was called %d times", calls)
			}
		}
	})
}

func TestLingerEndsThoughThePeerNeverCloses(t *testing.T) {
	each(t, reactor.Config{LingerTimeout: brief}, func(w *world) {
		p, client := w.accept(echo)
		began := time.Now()
		w.do(p.Conn.Close)
		w.wantEOF(client)
		if w.wantClosed(p, nil); time.Since(began) < brief {
			w.Errorf("it lingered for only %v", time.Since(began))
		}
	})
}

func TestLingerOutlastsAReaderOfWhatTheKernelHolds(t *testing.T) {
	onVirtualTime(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		w.write(p, payload()[:10])
		w.do(p.Conn.Close)
		w.Must(client.SetDeadline(time.Time{}))
		for i := range 10 {
			time.Sleep(40 * time.Second)
			w.send(client, "a released socket answers this with a reset")
			w.wantBytes(client, payload()[i:i+1])
		}
		w.wantClosed(p, nil)
	})
}

func TestCloseGivesUpOnADeadPeerAndSaysSo(t *testing.T) {
	each(t, reactor.Config{WriteTimeout: brief}, func(w *world) {
		p, client := w.accept(echo)
		w.write(p, payload()[:plenty])
		w.do(p.Conn.Close)
		w.wantClosed(p, reactor.ErrWriteTimeout)
		w.wantReset(client)
	})
}

func TestAbortDropsOutputAndResets(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		mine := errors.New("my reason")
		for reason, want := range map[error]error{nil: reactor.ErrAborted, mine: mine} {
			p, client := w.accept(echo)
			var err error
			w.do(func() {
				put(p.Conn, []byte("never sent"))
				p.Abort(reason)
				p.Abort(errors.New("too late"))
				p.Conn.Close()
				if _, err = p.Write(nil); len(p.closed) > 0 || p.Buffered() > 0 {
					w.Error("OnClose ran inside Abort, or output was kept")
				}
			})
			w.wantErr(err, reactor.ErrClosed)
			w.wantErr(err, want)
			w.wantClosed(p, want)
			w.wantReset(client)
		}
	})
}

func TestResetByThePeerIsReported(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(reactor.Funcs{End: func(*reactor.Conn) { w.Error("a reset passed for a FIN") }})
		w.Reset(client)
		if rig.Receive(w, p.closed) == nil {
			w.Error("OnClose got no error")
		}
	})
}

func TestClosingAgainFromOnCloseDoesNothing(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(reactor.Funcs{Close: func(c *reactor.Conn, _ error) {
			c.CloseWrite()
			c.Close()
			c.Abort(nil)
			c.Resume()
			c.Flush()
			c.SetReadTimeout(1)
		}})
		w.Must(client.Close())
		w.wantClosed(p, nil)
		w.settle() // the probe objects to a second OnClose
	})
}

func TestTimerSetFromAWriteOrCloseCallbackFiresUnaided(t *testing.T) {
	each(t, reactor.Config{WriteTimeout: time.Hour}, func(w *world) {
		fired := make(chan struct{}, 1)
		setTimer := func() { w.loop.SetTimeout(time.Millisecond, func() { fired <- struct{}{} }) }
		p, client := w.accept(reactor.Funcs{
			Drain: func(*reactor.Conn) { setTimer() },
			Close: func(*reactor.Conn, error) { setTimer() },
		})
		w.write(p, payload()[:1<<20])
		w.wantBytes(client, payload()[:1<<20])
		rig.Receive(w, fired)
		w.Must(client.Close())
		rig.Receive(w, fired)
	})
}

func TestConnectionIsQuietOnlyWhileNoInputWaits(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		quiet := func() bool { return seam.Open(w.loop).Quiet(p.Conn) }
		w.do(func() {
			if !quiet() {
				w.Error("it is not quiet at first")
			}
			w.send(client, "request") // which the loop cannot read, as it is here
			w.Eventually("the request is noticed", func() bool { return !quiet() })
		})
		w.wantBytes(client, []byte("request"))
		w.do(func() { seam.Open(w.loop).CloseQuiet(p.Conn) })
		w.wantClosed(p, nil) // though the client has not closed
	})
}
