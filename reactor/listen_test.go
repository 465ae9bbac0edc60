package reactor_test

import (
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

func TestEchoOverEachKindOfSocket(t *testing.T) {
	for name, address := range map[string]func(*world) string{
		"IPv4": func(*world) string { return anyPort },
		"IPv6": func(*world) string { return "[::1]:0" },
		"Unix": func(w *world) string { return "unix:" + w.socketPath() },
	} {
		t.Run(name, func(t *testing.T) {
			if name == "IPv6" {
				needIPv6(t)
			}
			each(t, reactor.Config{}, func(w *world) {
				p := w.newProbe(echo)
				client, data := w.Dial(w.serve(address(w), p.Funcs).Addr()), payload()[:1<<20]
				sent := sendAll(client, data)
				w.wantBytes(client, data)
				w.wantEOF(client)
				w.Must(rig.Receive(w, sent))
				w.wantClosed(p, nil)
			})
		})
	}
}

func TestBothEndsAgreeOnTheAddresses(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		p, client := w.accept(echo)
		w.do(func() {
			if p.LocalAddr().String() != client.RemoteAddr().String() || p.RemoteAddr().String() != client.LocalAddr().String() {
				w.Errorf("the loop has %v from %v, the client %v from %v", p.LocalAddr(), p.RemoteAddr(), client.RemoteAddr(), client.LocalAddr())
			}
		})
	})
}

func TestEveryFormOfAddressGetsAFreePort(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		for _, address := range []string{"0", ":0", " 0 ", " 127.0.0.1 : 0 ", "LocalHost:0"} {
			at := *w.serve(address, echo).Addr().(*net.TCPAddr)
			if at.Port == 0 {
				w.Fatalf("%q is bound to %v", address, &at)
			}
			if at.IP.IsUnspecified() {
				at.IP = net.IPv4(127, 0, 0, 1)
			}
			w.wantEcho(w.Dial(&at))
		}
	})
}

func TestAddressWithoutAHostServesIPv4AndIPv6(t *testing.T) {
	needIPv6(t)
	onSockets(t, func(w *world) {
		port := w.serve(":0", echo).Addr().(*net.TCPAddr).Port
		w.wantEcho(w.Dial(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}))
		w.wantEcho(w.Dial(&net.TCPAddr{IP: net.IPv6loopback, Port: port}))
	})
}

func ignore(*reactor.Conn) reactor.Handler { return nil }

func TestFailedListenNamesTheAddress(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		for _, address := range []string{"127.0.0.1:99999", "nonsense", w.serve(anyPort, echo).Addr().String()} {
			_, err := w.tryListen(address, ignore)
			wantMention(w, err, address)
		}
		_, err := w.tryListen(anyPort, nil)
		wantMention(w, err, anyPort, "nil")
	})
}

func TestClosedListenerFreesItsAddressAndKeepsItsConnections(t *testing.T) {
	each(t, reactor.Config{}, func(w *world) {
		address := "unix:" + w.socketPath()
		ln := w.serve(address, echo)
		client := w.Dial(ln.Addr())
		w.wantEcho(client)
		w.close(ln)
		w.close(ln)
		w.wantEcho(client)
		w.wantEcho(w.Dial(w.serve(address, echo).Addr()))
	})
}

func TestSocketFileIsTakenOverOnlyIfNobodyAnswers(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows reports a dead socket's file differently")
	}
	onSockets(t, func(w *world) {
		path := w.socketPath()
		other, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		w.Must(err)
		other.SetUnlinkOnClose(false)
		_, err = w.tryListen("unix:"+path, ignore)
		wantMention(w, err, path)

		w.Must(other.Close())
		w.wantEcho(w.Dial(w.serve("unix:"+path, echo).Addr()))
		w.stop()
		_, err = os.Lstat(path)
		w.wantErr(err, os.ErrNotExist)
	})
}

func TestListenerRemovesNoFileButItsOwn(t *testing.T) {
	onSockets(t, func(w *world) {
		path := w.socketPath()
		w.Must(os.WriteFile(path, nil, 0o600))
		_, err := w.tryListen("unix:"+path, ignore)
		wantMention(w, err, path)
		w.Must(os.Remove(path))

		first := w.serve("unix:"+path, echo)
		w.Must(os.Remove(path))
		second := w.serve("unix:"+path, echo)
		w.close(first)
		w.wantEcho(w.Dial(second.Addr()))
	})
}

func TestBurstOnABusyLoopIsAcceptedInBoundedBatches(t *testing.T) {
	const burst = acceptor.Batch + acceptor.Batch/2 // within every system's backlog
	each(t, reactor.Config{}, func(w *world) {
		var turn, total, largest int
		perTurn, all := map[int]int{}, make(chan struct{})
		ln, err := w.tryListen(anyPort, func(*reactor.Conn) reactor.Handler {
			perTurn[turn]++
			largest = max(largest, perTurn[turn])
			// A busy machine makes the turns long, and their batches larger.
			if limit := acceptor.BatchSize(tasks.Core(w.loop.Loop)); perTurn[turn] > limit {
				w.Errorf("a turn accepted %d, where %d are allowed", perTurn[turn], limit)
			}
			if total++; total == burst {
				close(all)
			}
			return nil
		})
		w.Must(err)
		w.do(func() {
			w.loop.OnIdle(func() {})
			w.loop.OnCheck(func() { turn++ })
		})
		resume := w.stall()
		for range burst {
			w.Dial(ln.Addr())
		}
		resume()
		rig.Receive(w, all)
		if largest < acceptor.Batch/8 {
			w.Errorf("the largest batch was %d", largest)
		}
	})
}

func TestBurstOfConnectionsIsAcceptedInBatchesWhileSlicesRun(t *testing.T) {
	onVirtualTime(t, reactor.Config{}, func(w *world) {
		const burst = 200
		accepted, slices := 0, 0
		ln, err := w.tryListen(anyPort, func(*reactor.Conn) reactor.Handler { accepted++; return echo })
		w.Must(err)
		job := w.task(func(t *scheduler.Task) (err error) {
			for ; accepted < burst && err == nil; slices++ {
				time.Sleep(time.Millisecond)
				err = t.Checkpoint()
			}
			return err
		})
		for range burst {
			w.Dial(ln.Addr())
		}
		if w.Must(rig.Receive(w, job)); slices > burst/10 {
			w.Errorf("%d slices ran before %d connections were accepted", slices, burst)
		}
	})
}

func TestAcceptedPeerHasItsAddressInEveryFamily(t *testing.T) {
	needIPv6(t)
	onSockets(t, func(w *world) {
		path := w.socketPath()
		for _, c := range []struct {
			listen string
			from   net.Addr
		}{
			{"[::1]:0", &net.TCPAddr{IP: net.IPv6loopback}},
			{":0", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}, // which accept gives as an IPv6 address
			{"unix:" + path, &net.UnixAddr{Net: "unix", Name: path + "-longer-than-any-IP-address"}},
		} {
			remote := make(chan string, 1)
			ln, err := w.tryListen(c.listen, func(c *reactor.Conn) reactor.Handler { remote <- c.RemoteAddr().String(); return nil })
			w.Must(err)
			to := ln.Addr()
			if from, ok := c.from.(*net.TCPAddr); ok {
				to = &net.TCPAddr{IP: from.IP, Port: to.(*net.TCPAddr).Port}
			}
			client, err := (&net.Dialer{LocalAddr: c.from}).Dial(to.Network(), to.String())
			w.Must(err)
			if got := rig.Receive(w, remote); got != client.LocalAddr().String() {
				w.Errorf("the peer at %v was taken for %s", client.LocalAddr(), got)
			}
			w.Must(client.Close())
		}
	})
}
