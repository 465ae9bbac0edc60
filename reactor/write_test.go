package reactor_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// produce writes data in pieces, as a producer should.
func produce(t *scheduler.Task, c *reactor.Conn, data []byte, piece int) error {
	for p := range slices.Chunk(data, piece) {
		if _, err := c.Write(p); err != nil {
			return err
		}
		if err := c.WaitDrain(t); err != nil {
			return err
		}
	}
	return nil
}

func TestWriteReportsFalseAtTheHighWatermarkAndDrainFollows(t *testing.T) {
	each(t, reactor.Config{Watermarks: backpressure.Watermarks{High: 100, Low: 10}}, func(w *world) {
		levels := make(chan int, 2)
		p, client := w.accept(reactor.Funcs{Drain: func(c *reactor.Conn) { levels <- c.Buffered() }})
		w.do(func() {
			below, _ := p.Write(payload()[:99])
			at, _ := p.Write(payload()[99:100])
			if !below || at || len(levels) > 0 {
				w.Errorf("the writes reported %v and %v, with %d drains", below, at, len(levels))
			}
		})
		w.wantBytes(client, payload()[:100])
		if level := rig.Receive(w, levels); level > 10 {
			w.Errorf("drain came with %d bytes queued", level)
		}
		if !w.write(p, []byte("x")) {
			w.Error("there is no room after drain")
		}
		if w.settle(); len(levels) > 0 {
			w.Error("drain came again")
		}
	})
}

func TestSmallAndLargeWritesKeepTheirOrder(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		sizes := []int{1, 16 << 10, 0, 5000, 16<<10 - 1, 300 << 10, 7, 2 << 20, 40 << 10, 3}
		total := 0
		w.do(func() {
			for _, size := range sizes {
				scratch := bytes.Clone(payload()[total:][:size])
				put(p.Conn, scratch)
				clear(scratch)
				total += size
			}
		})
		w.wantBytes(client, payload()[:total])
	})
}

func TestClientThatNeverReadsIsNoLongerRead(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		sent := sendAll(client, payload())
		turns := 0
		w.do(func() { w.loop.OnCheck(func() { turns++ }) })
		// It ends only once a whole wait has passed with no input and next to no turns.
		for tries, last := 0, -1; ; tries++ {
			w.do(func() { turns = 0 })
			w.settle()
			var received, spun, queued int
			w.do(func() { received, spun, queued = p.received, turns, p.Buffered() })
			if queued > 64<<10+driver.ReadSize || len(sent) > 0 || tries > 100 {
				w.Fatalf("it read %d bytes, holds %d, and turned %d times in one wait", received, queued, spun)
			}
			if received == last && queued > 0 && spun < 20 {
				break
			}
			last = received
		}
		w.wantBytes(client, payload()[:plenty])
	})
}

func TestDialledConnectionReadsWhileItsOutputIsFull(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		opened, heard := make(chan *reactor.Conn, 1), make(chan struct{})
		ln, err := w.tryListen(anyPort, func(c *reactor.Conn) reactor.Handler { c.Pause(); opened <- c; return nil })
		w.Must(err)
		p := w.connect(ln.Addr(), reactor.Funcs{Data: func(*reactor.Conn, []byte) { close(heard) }})
		if w.write(p, payload()[:plenty]) {
			w.Fatal("the output is not full")
		}
		deaf := rig.Receive(w, opened)
		w.do(func() { put(deaf, []byte("x")) })
		rig.Receive(w, heard)
	})
}

func TestBothEndsWrite32MiBAtOnce(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		newEnd := func() *probe {
			at := 0
			return w.newProbe(reactor.Funcs{End: stayOpen, Data: func(c *reactor.Conn, p []byte) {
				if !bytes.HasPrefix(payload()[at:], p) {
					c.Abort(nil)
				}
				at += len(p)
			}})
		}
		flood := func(c *reactor.Conn) { put(c, payload()); c.CloseWrite() }
		accepted, dialled := newEnd(), newEnd()
		ln, err := w.tryListen(anyPort, func(c *reactor.Conn) reactor.Handler { flood(c); return accepted.Funcs })
		w.Must(err)
		c, err := w.dial(w.Context(), ln.Addr().String(), dialled.Funcs)
		w.Must(err)
		w.do(func() { flood(c) })
		for _, p := range []*probe{accepted, dialled} {
			if w.wantClosed(p, nil); w.received(p) != len(payload()) {
				w.Errorf("only %d bytes arrived", w.received(p))
			}
		}
	})
}

func TestProducerThatIgnoresDrainMeetsTheHardLimit(t *testing.T) {
	const limit = 1 << 20
	each(t, reactor.Config{Watermarks: backpressure.Watermarks{Max: limit}}, func(w *world) {
		p, client := w.accept(echo)
		var err error
		w.do(func() {
			for err == nil && p.Buffered() <= limit {
				_, err = p.Write(payload()[:1000])
			}
		})
		w.wantErr(err, backpressure.ErrOverflow)
		w.wantClosed(p, backpressure.ErrOverflow)
		w.wantReset(client)
	})
}

func TestProducerThatWaitsMayWriteMoreThanTheHardLimit(t *testing.T) {
	each(t, reactor.Config{Watermarks: backpressure.Watermarks{Max: 64 << 10}}, func(w *world) {
		p, client := w.accept(echo)
		data := payload()[:4<<20]
		result := w.task(func(t *scheduler.Task) error { return produce(t, p.Conn, data, 1<<20) })
		w.wantBytes(client, data)
		w.Must(rig.Receive(w, result))
	})
}

func TestProducerIsWokenWhenNoDrainWillCome(t *testing.T) {
	for name, end := range map[string]func(*world, *probe, rig.Client){
		"reset": func(w *world, _ *probe, client rig.Client) { w.Reset(client) },
		"close": func(w *world, p *probe, _ rig.Client) { w.do(p.Conn.Close) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, reactor.Config{}, func(w *world) {
				p, client := w.accept(echo)
				waited := w.task(func(t *scheduler.Task) error { return produce(t, p.Conn, payload(), plenty) })
				posted := make(chan error, 1)
				w.Must(p.PostWrite([]byte("x"), func(err error) { posted <- err }))
				w.settle()
				end(w, p, client)
				w.wantErr(rig.Receive(w, waited), reactor.ErrClosed)
				w.wantErr(rig.Receive(w, posted), reactor.ErrClosed)
			})
		})
	}
}

func TestCancelledWaitForDrainKeepsTheConnection(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		w.write(p, payload()[:plenty])
		ctx, cancel := context.WithCancel(w.Context())
		waited := w.task(func(t *scheduler.Task) error { return t.With(ctx, func() error { return p.WaitDrain(t) }) })
		cancel()
		w.wantErr(rig.Receive(w, waited), context.Canceled)
		w.wantBytes(client, payload()[:plenty])
	})
}

func TestProducerWithAFastReaderGivesTheLoopBack(t *testing.T) {
	const high = 32 << 10 // less than the kernel takes at once, so only the count can stop the producer
	for name, tc := range map[string]struct {
		piece int
		flush bool
	}{"queued": {1 << 10, false}, "direct": {16 << 10, false}, "flushed": {1 << 10, true}} {
		t.Run(name, func(t *testing.T) {
			each(t, reactor.Config{Watermarks: backpressure.Watermarks{High: high}}, func(w *world) {
				p, client := w.accept(echo)
				data, thisTurn, most := payload()[:1<<20], 0, 0
				w.do(func() { w.loop.OnPrepare(func() { thisTurn = 0 }) })
				result := w.task(func(t *scheduler.Task) (err error) {
					for at := 0; at < len(data) && err == nil; at += tc.piece {
						if put(p.Conn, data[at:][:tc.piece]); tc.flush {
							p.Flush()
						}
						thisTurn += tc.piece
						most = max(most, thisTurn)
						err = p.WaitDrain(t)
					}
					return err
				})
				w.wantBytes(client, data)
				if w.Must(rig.Receive(w, result)); most > 2*high {
					w.Errorf("it wrote %d bytes in one turn", most)
				}
			})
		})
	}
}
