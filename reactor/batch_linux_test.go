package reactor_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// onEpoll is onSockets for what only that driver does.
func onEpoll(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver == "epoll" {
			test(r)
		}
	})
}

func countRings(r *rig.Rig) (n int) {
	for _, fd := range descriptors(r) {
		if target, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); strings.Contains(target, "io_uring") {
			n++
		}
	}
	return n
}

func TestRingCanBeTurnedOff(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		rings := func(text string) int {
			r.Setenv("ROTA_IO_URING", text)
			w := start(r, reactor.Config{})
			defer w.stop()
			_, clients := w.crowd(3, echo)
			w.together(clients, func(_ int, client rig.Client) { w.send(client, "ping") })
			for _, client := range clients {
				w.wantBytes(client, []byte("ping"))
			}
			count, said := countRings(r), seam.Open(w.loop).IOUring()
			if said.InUse != (count == 1) || said.InUse != (said.Reason == "") || text == "off" && said.Reason != "ROTA_IO_URING turns it off" {
				r.Errorf("with %q the loop has %d rings, and reports %+v", text, count, said)
			}
			return count
		}
		if rings("") == 0 {
			r.Skip("this system gives no io_uring")
		}
		for text, want := range map[string]int{"off": 0, " OFF ": 0, "0": 0, "no": 0, "False": 0, "On": 1, "1": 1} {
			if got := rings(text); got != want {
				r.Errorf("with %q the loop has %d rings, want %d", text, got, want)
			}
		}
	})
}

func TestUnknownRingSettingIsNamed(t *testing.T) {
	t.Setenv("ROTA_IO_URING", "maybe")
	if _, err := reactor.New(reactor.Config{}); err == nil || !strings.Contains(err.Error(), `ROTA_IO_URING is "maybe"`) {
		t.Errorf("got the error %v", err)
	}
}

func TestConnectionDetachedByAnotherOfItsTurnTakesItsInputAlong(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		w, detached := start(r, reactor.Config{}), make(chan driver.Detached, 1)
		_, clients, lost := w.rivals(func(other *reactor.Conn) {
			seam.Open(w.loop).Detach(other, func(d driver.Detached) { detached <- d })
		})
		w.together(clients, func(_ int, client rig.Client) { w.send(client, "request") })
		w.Must(clients[rig.Receive(w, lost)].CloseWrite())
		d := rig.Receive(w, detached)
		socket := os.NewFile(uintptr(d.Socket.(driver.Exporter).Descriptor()), "detached")
		defer socket.Close()
		rest, err := io.ReadAll(socket)
		if got := string(d.Unread) + string(rest); got != "request" || err != nil {
			w.Errorf("its next owner reads %q, %v", got, err)
		}
	})
}

func TestReplyBeforeADetachIsNotKeptBackForAFIN(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		w, unsent := start(r, reactor.Config{}), make(chan int, 8)
		_, clients := w.crowd(cap(unsent), reactor.Funcs{Data: func(c *reactor.Conn, data []byte) {
			put(c, data)
			seam.Open(w.loop).Detach(c, func(d driver.Detached) {
				n, err := unix.IoctlGetInt(d.Socket.(driver.Exporter).Descriptor(), unix.SIOCOUTQNSD)
				if err := errors.Join(err, d.Socket.Close()); err != nil {
					w.Error(err)
				}
				unsent <- n
			})
		}})
		w.together(clients, func(_ int, client rig.Client) { w.send(client, "ping") })
		for range clients {
			if n := rig.Receive(w, unsent); n > 0 {
				w.Errorf("the kernel holds %d bytes back", n)
			}
		}
	})
}

func TestRepliesWaitForOneSlowCallbackOfAnyKindAtMost(t *testing.T) {
	for _, kind := range []string{"open", "end"} {
		t.Run(kind, func(t *testing.T) {
			onEpoll(t, func(r *rig.Rig) {
				w, waiting := start(r, reactor.Config{}), make(chan int, 2)
				probes, clients := w.crowd(4, echo)
				slow := func(*reactor.Conn) {
					n := 0
					for _, p := range probes {
						n += p.Buffered()
					}
					waiting <- n
					time.Sleep(time.Millisecond) // its work
				}
				_, leavers := w.crowd(2, reactor.Funcs{End: slow})
				ln, err := w.tryListen(anyPort, func(c *reactor.Conn) reactor.Handler { slow(c); return nil })
				w.Must(err)

				resume := w.stall()
				for _, client := range clients {
					w.send(client, "ping")
				}
				for _, leaver := range leavers {
					if kind == "open" {
						w.Dial(ln.Addr())
					} else {
						w.Must(leaver.CloseWrite())
					}
				}
				resume()
				rig.Receive(w, waiting)
				if n := rig.Receive(w, waiting); n > 0 {
					w.Errorf("%d bytes waited for a second slow callback", n)
				}
				w.stop()
			})
		})
	}
}

func TestReplyThatWaitsInABatchPrecedesItsConnectionsTLS(t *testing.T) {
	onEpoll(t, func(r *rig.Rig) {
		w, cert := start(r, reactor.Config{}), certs.New(r, "rota.test")
		var answered []*reactor.Conn
		_, clients := w.crowd(4, reactor.Funcs{Data: func(c *reactor.Conn, data []byte) {
			put(c, data)
			answered = append(answered, c)
		}})
		_, upgrader := w.accept(reactor.Funcs{Data: func(c *reactor.Conn, data []byte) {
			for _, other := range answered {
				other.AcceptTLS(cert.Server(), func(*reactor.Conn) reactor.Handler { return echo })
			}
			put(c, data)
		}})
		w.together(append(clients, upgrader), func(_ int, client rig.Client) { w.send(client, "STARTTLS") })
		w.wantBytes(upgrader, []byte("STARTTLS"))
		for _, client := range clients {
			w.wantBytes(client, []byte("STARTTLS"))
			w.wantEcho(tls.Client(client, cert.Client()))
		}
	})
}
