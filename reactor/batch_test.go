package reactor_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// crowd accepts n connections for h.
func (w *world) crowd(n int, h reactor.Funcs) (probes []*probe, clients []rig.Client) {
	for range n {
		p, client := w.accept(h)
		probes, clients = append(probes, p), append(clients, client)
	}
	return probes, clients
}

// together has the loop meet whatever act does to each client in one turn.
func (w *world) together(clients []rig.Client, act func(int, rig.Client)) {
	defer w.stall()()
	for i, client := range clients {
		act(i, client)
	}
}

// rivals are two connections. Whichever gets data first does something to the other, once, and then both echo.
func (w *world) rivals(act func(other *reactor.Conn)) (probes []*probe, clients []rig.Client, loser <-chan int) {
	lost, acted := make(chan int, 1), false
	probes, clients = w.crowd(2, reactor.Funcs{Data: func(c *reactor.Conn, data []byte) {
		for i, p := range probes {
			if p.Conn != c && !acted {
				acted = true
				act(p.Conn)
				lost <- i
			}
		}
		put(c, data)
	}})
	return probes, clients, lost
}

func TestConnectionsServedTogetherKeepTheirOwnBytes(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		_, clients := w.crowd(2*driver.Batch+5, echo)
		for _, step := range []int{1, 113} { // within what is read early, and then on both sides of it
			part := func(i int) []byte { return payload()[i<<14:][:1+i*step] }
			w.together(clients, func(i int, client rig.Client) { w.send(client, string(part(i))) })
			for i, client := range clients {
				w.wantBytes(client, part(i))
			}
		}
	})
}

func TestConnectionPausedByAnotherOfItsTurnLosesNothing(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		probes, clients, lost := w.rivals((*reactor.Conn).Pause)
		w.together(clients, func(i int, client rig.Client) { w.send(client, fmt.Sprint("first", i)) })
		loser := rig.Receive(w, lost)
		w.wantBytes(clients[1-loser], fmt.Append(nil, "first", 1-loser))

		_, others := w.crowd(2, echo) // they reuse the batch's buffers
		w.together(others, func(_ int, client rig.Client) { w.send(client, "something else") })
		w.Must(rig.Receive(w, sendAll(clients[loser], []byte(", last"))))
		if w.settle(); w.received(probes[loser]) > 0 {
			w.Fatal("a paused connection got data")
		}
		w.do(probes[loser].Resume)
		w.wantBytes(clients[loser], fmt.Append(nil, "first", loser, ", last"))
		w.wantEOF(clients[loser])
	})
}

func TestConnectionAbortedByAnotherOfItsTurnGetsNoData(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		probes, clients, lost := w.rivals(func(other *reactor.Conn) { other.Abort(io.ErrNoProgress) })
		w.together(clients, func(_ int, client rig.Client) { w.send(client, "ping") })
		loser := rig.Receive(w, lost)
		w.wantClosed(probes[loser], io.ErrNoProgress)
		w.wantBytes(clients[1-loser], []byte("ping"))
		if n := w.received(probes[loser]); n > 0 {
			w.Errorf("it got %d bytes", n)
		}
	})
}

func TestResetsInABatchEndOnlyTheirOwnConnections(t *testing.T) {
	onSockets(t, func(w *world) {
		probes, clients := w.crowd(12, echo)
		w.together(clients, func(i int, client rig.Client) {
			if i%3 > 0 {
				w.send(client, "ping") // so one kind fails as it is read, and one as it is answered
			}
			if i%3 < 2 {
				w.Reset(client)
			}
		})
		for i, client := range clients {
			if i%3 == 2 {
				w.wantBytes(client, []byte("ping"))
			} else if err := rig.Receive(w, probes[i].closed); err == nil {
				w.Errorf("connection %d was reset, and closed with no error", i)
			}
		}
	})
}

func TestBatchThatMeetsFullSocketsSendsTheRestLater(t *testing.T) {
	onSockets(t, func(w *world) {
		const piece = 1000
		probes, clients := w.crowd(3, echo)
		written := 0
		for blocked := 0; blocked < len(probes); written += piece {
			w.do(func() {
				blocked = 0
				for _, p := range probes {
					blocked += min(p.Buffered(), 1)
					put(p.Conn, payload()[written:][:piece])
				}
			})
		}
		for _, client := range clients {
			w.wantBytes(client, payload()[:written])
		}
	})
}

func TestSlowCallbackDoesNotKeepItsOutputForTheNext(t *testing.T) {
	onSockets(t, func(w *world) {
		calls, answered := 0, make(chan struct{}, 2)
		_, clients := w.crowd(2, reactor.Funcs{Data: func(c *reactor.Conn, data []byte) {
			if calls++; calls == 1 {
				time.Sleep(time.Millisecond) // its work
			} else {
				select {
				case <-answered:
				case <-time.After(rig.Patience / 2):
					w.Error("the first reply waited for the second callback")
				}
			}
			put(c, data)
		}})
		w.together(clients, func(_ int, client rig.Client) { w.send(client, "x") })
		done := make(chan error, len(clients))
		for _, client := range clients {
			go func() {
				_, err := client.Read(make([]byte, 1))
				answered <- struct{}{}
				done <- err
			}()
		}
		for range clients {
			w.Must(rig.Receive(w, done))
		}
	})
}

func TestLastRepliesOfABatchAndTheirFINsAllArrive(t *testing.T) {
	for name, end := range map[string]func(*reactor.Conn){"Close": (*reactor.Conn).Close, "CloseWrite": (*reactor.Conn).CloseWrite} {
		t.Run(name, func(t *testing.T) {
			each(t, reactor.Config{}, func(w *world) {
				probes, clients := w.crowd(driver.Batch+5, reactor.Funcs{Data: func(c *reactor.Conn, data []byte) {
					put(c, payload()[data[0]:][:100])
					end(c)
				}})
				w.together(clients, func(i int, client rig.Client) { w.send(client, string(rune(i))) })
				for i, client := range clients {
					w.wantBytes(client, payload()[i:][:100])
					w.wantEOF(client)
					w.Must(client.Close())
					w.wantClosed(probes[i], nil)
				}
			})
		})
	}
}
