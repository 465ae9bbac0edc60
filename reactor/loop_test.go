package reactor_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func TestHandlersPanicCostsOneConnection(t *testing.T) {
	boom := func(*reactor.Conn) { panic("boom") }
	for name, h := range map[string]reactor.Funcs{
		"data":  {Data: func(c *reactor.Conn, _ []byte) { boom(c) }},
		"end":   {End: boom},
		"drain": {Data: func(c *reactor.Conn, _ []byte) { put(c, payload()[:64<<10]) }, End: stayOpen, Drain: boom},
		"close": {End: func(c *reactor.Conn) { c.Abort(nil) }, Close: func(c *reactor.Conn, _ error) { boom(c) }},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, reactor.Config{}, func(w *world) {
				_, bystander := w.accept(echo)
				p, client := w.accept(h)
				sendAll(client, []byte("x"))
				w.wantClosed(p, reactor.ErrAborted)
				w.AwaitLog("boom")
				w.AwaitLog("loop_test.go")
				w.wantEcho(bystander)
			})
		})
	}
}

func TestPanicWhileOpeningSparesTheRestOfTheBatch(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		opened := 0
		ln, err := w.tryListen(anyPort, func(*reactor.Conn) reactor.Handler {
			if opened++; opened == 1 {
				panic("boom")
			}
			return echo
		})
		w.Must(err)
		resume := w.stall()
		first, second := w.Dial(ln.Addr()), w.Dial(ln.Addr())
		resume()
		w.wantReset(first)
		w.wantEcho(second)
		w.AwaitLog("boom")
	})
}

func TestCancelledRunEndsEverythingWithTheCause(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		idle, client := w.accept(echo)
		stuck, _ := w.accept(echo)
		w.write(stuck, payload()[:plenty])
		posted := make(chan error, 1)
		w.Must(stuck.PostWrite(nil, func(err error) { posted <- err }))
		dialled := w.connect(w.serve(anyPort, echo).Addr(), echo)

		cause := errors.New("enough")
		w.cancel(cause)
		w.wantErr(rig.Receive(w, w.ended), cause)
		for _, result := range []chan error{idle.closed, stuck.closed, dialled.closed, posted} {
			if len(result) == 0 {
				w.Fatal("Run returned before a callback")
			}
			w.wantErr(<-result, cause)
		}
		w.wantReset(client)
	})
}

func TestGoexitOnTheLoopLeavesNothingOpen(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		w.serve(anyPort, echo)
		_, client := w.accept(echo)
		w.do(runtime.Goexit)
		w.stop()
		w.wantReset(client)
	})
}

func TestRunReturnsOnceTheLastHandleHasClosed(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		loop, err := reactor.New(reactor.Config{Driver: reactor.Driver(r.Driver)})
		r.Must(err)
		var ln *reactor.Listener
		ln, err = loop.Listen(anyPort, func(c *reactor.Conn) reactor.Handler {
			ln.Close()
			put(c, []byte("hello"))
			c.Close()
			return nil
		})
		r.Must(err)
		got := ""
		loop.Dial(r.Context(), ln.Addr().String(), reactor.Funcs{Data: func(_ *reactor.Conn, p []byte) { got += string(p) }})
		if r.Must(loop.Run(r.Context())); got != "hello" {
			r.Errorf("Run returned after %q", got)
		}
	})
}
