package server_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

func TestUDPEchoesEverySize(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		if runtime.GOOS == "darwin" {
			r.Skip("it sends at most 9,216 bytes by default")
		}
		s := udpServe(r, udpEcho)
		c := s.dial()
		for _, size := range []int{0, 1, 1472, 1473, 2048, 2049, 65507} {
			c.echo(strings.Repeat(string(rune('a'+size%26)), size))
		}
		c.echo("", "", "a", "b", "", "cd", "ef", "g")
		r.Must(s.stop())
		if got := s.counts(); got.Received != 15 || got.Sent != 15 {
			r.Errorf("the counts are %+v", got)
		}
	})
}

// Replies of one size to one peer pass through the kernel as one packet.
func TestUDPRepliesStayApartAndInOrder(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var want []string
		for i := range 150 {
			want = append(want, fmt.Sprintf("%0*d", []int{3, 1400, 3}[i/50], i))
		}
		s := udpServe(r, func(p server.UDPPeer, _ []byte) (err error) {
			for _, reply := range want {
				err = errors.Join(err, p.Write([]byte(reply)))
			}
			return err
		})
		c := s.dial()
		if socket, ok := c.Conn.(*net.UDPConn); ok {
			r.Must(socket.SetReadBuffer(1 << 20))
		}
		c.send("go")
		c.expect(want...)
	})
}

func TestUDPPeerStaysOnOneWorkerInOrder(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := udpStart(r, server.Config{Workers: 3}, "127.0.0.1:0", server.UDPHandler{Datagram: func(p server.UDPPeer, data []byte) error {
			if len(data) == 1 {
				if err := p.Task().Yield(); err != nil {
					return err
				}
			}
			return p.Write(fmt.Appendf(nil, "%s %d", data, p.Worker().ID()))
		}})
		workers := map[string]bool{}
		for range 60 {
			c := s.dial()
			c.send(udpNumbers(20)...)
			_, worker, _ := strings.Cut(c.next(), " ")
			for _, n := range udpNumbers(20)[1:] {
				c.expect(n + " " + worker)
			}
			workers[worker] = true
		}
		if len(workers) != 3 && runtime.GOOS == "linux" {
			r.Errorf("only the workers %v served", workers)
		}
	})
}

func TestUDPRepliesLeaveFromTheAddressThatWasAsked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux answers at all of 127.0.0.0/8")
	}
	rig.Each(t, func(r *rig.Rig) {
		s := udpStart(r, server.Config{Workers: 2}, ":0", server.UDPHandler{Datagram: func(p server.UDPPeer, _ []byte) error {
			reply := fmt.Append(nil, p.LocalAddr(), p.RemoteAddr())
			return errors.Join(p.Write(reply), p.Write(reply))
		}})
		for _, ip := range []string{"127.0.0.1", "127.0.0.2", "::1"} {
			at := &net.UDPAddr{IP: net.ParseIP(ip), Port: s.addr.Port}
			if probe, err := r.ConnectUDP(at); err != nil && ip == "::1" {
				continue // the machine has no IPv6
			} else if err == nil {
				probe.Close()
			}
			c := udpDial(r, at) // which hears only that address
			c.send("where")
			want := fmt.Sprint(at, c.LocalAddr())
			c.expect(want, want)
		}
	})
}

func TestUDPBroadcastIsHandledOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux broadcasts on loopback")
	}
	rig.Real(t, func(r *rig.Rig) {
		s := udpStart(r, server.Config{Workers: 3}, ":0", server.UDPHandler{Datagram: udpEcho})
		socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		r.Must(err)
		defer socket.Close()
		r.Must(socket.SetDeadline(time.Now().Add(rig.Patience)))
		_, err = socket.WriteTo([]byte("anybody?"), &net.UDPAddr{IP: net.IPv4(127, 255, 255, 255), Port: s.addr.Port})
		r.Must(err)
		(&udpClient{r, socket, make([]byte, 16)}).expect("anybody?")
		r.Must(s.stop())
		if got := s.counts(); got.Received != 1 || got.Sent != 1 {
			r.Errorf("the counts are %+v", got)
		}
	})
}

func TestUDPAwaitingHoldsUpOnlyItsPeer(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		gate := make(udpGate)
		s := udpStart(r, server.Config{Debug: true}, "127.0.0.1:0", server.UDPHandler{Datagram: gate.echo})
		slow, large := s.dial(), "wait"+strings.Repeat("x", 5000)
		slow.send(large, "second", "wait again", "fourth")
		s.awaitReceived(4)
		s.dial().echo(strings.Repeat("y", 5000), "another peer")
		if got := s.counts().Pending; got != 4 {
			r.Errorf("%d are pending", got)
		}
		close(gate)
		slow.expect(large, "second", "wait again", "fourth")
		slow.echo("fifth")
		if got := s.counts().Pending; got != 0 {
			r.Errorf("%d are still pending", got)
		}
	})
}

func TestUDPConcurrentLetsAPeerOvertakeItself(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		gate := make(udpGate)
		c := udpStart(r, server.Config{}, "127.0.0.1:0", server.UDPHandler{Datagram: gate.echo, Concurrent: true}).dial()
		c.send("wait 1", "wait 2")
		c.echo("quick")
		close(gate)
		if got := slices.Sorted(slices.Values([]string{c.next(), c.next()})); !slices.Equal(got, []string{"wait 1", "wait 2"}) {
			r.Errorf("got %q", got)
		}
	})
}

func TestUDPPendingIsBoundedAndShared(t *testing.T) {
	for name, h := range map[string]server.UDPHandler{
		"count": {MaxPending: 10}, "bytes": {MaxPendingBytes: 40}, "concurrent": {MaxPending: 10, Concurrent: true},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				gate := make(udpGate)
				h.Datagram = gate.echo
				s := udpStart(r, server.Config{}, "127.0.0.1:0", h)
				greedy := s.dial()
				greedy.send(slices.Repeat([]string{"wait"}, 30)...)
				s.awaitReceived(30)
				s.dial().echo("fine")
				if got := s.counts(); got.Pending != 5 || got.Dropped["queue_full"] != 25 {
					r.Errorf("the counts are %+v", got)
				}
				close(gate)
				greedy.expect(slices.Repeat([]string{"wait"}, 5)...)
				greedy.echo("last")
			})
		})
	}
}

func TestUDPDropsWhatIsTooLarge(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := udpStart(r, server.Config{}, "127.0.0.1:0", server.UDPHandler{MaxDatagram: 4, Datagram: func(p server.UDPPeer, data []byte) error {
			if err := p.Write(make([]byte, 65508)); !errors.Is(err, syscall.EMSGSIZE) {
				r.Errorf("an oversized write gave %v", err)
			}
			return p.Write(data)
		}})
		c := s.dial()
		c.send("12345")
		c.echo("1234")
		if got := s.counts().Dropped["too_large"]; got != 1 {
			r.Errorf("%d were counted", got)
		}
	})
}

func TestUDPCountsTheKernelsDrops(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	rig.Each(t, func(r *rig.Rig) {
		entered, resume := make(chan struct{}), make(chan struct{})
		s := udpStart(r, server.Config{StallThreshold: reactor.NoStallReports}, "127.0.0.1:0", server.UDPHandler{
			ReadBuffer: 4096,
			Datagram: func(_ server.UDPPeer, data []byte) error {
				if string(data) == "block" {
					close(entered)
					<-resume
				}
				return nil
			},
		})
		c := s.dial()
		c.send("block")
		<-entered
		c.send(udpNumbers(200)...)
		close(resume)
		r.Eventually("each was read or counted as dropped", func() bool {
			got := s.counts()
			return got.Dropped["kernel"] > 0 && got.Received+got.Dropped["kernel"] == 201
		})
	})
}

func TestUDPFailureCostsOnlyItsDatagram(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := udpServe(r, func(p server.UDPPeer, data []byte) error {
			if bytes.HasPrefix(data, []byte("late")) {
				_ = p.Task().Sleep(5 * time.Millisecond)
			}
			switch {
			case bytes.HasSuffix(data, []byte("panic")):
				panic("a bug")
			case bytes.HasSuffix(data, []byte("error")):
				return errors.New("a bad query")
			}
			return p.Write(data)
		})
		c := s.dial()
		c.send("1", "panic", "2", "error", "late panic", "panic", "3", "late error", "4")
		c.expect("1", "2", "3", "4")
		r.Must(s.stop())
		if got := s.counts(); got.Failed != 5 || got.Pending != 0 {
			r.Errorf("the counts are %+v", got)
		}
		r.AwaitLog("a bug")
		r.AwaitLog("a bad query")
	})
}

func TestUDPKeptPeerReachesOnlyItsSender(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		type kept struct {
			server.UDPPeer
			data []byte
		}
		peers := make(chan kept, 2)
		s := udpStart(r, server.Config{Debug: true}, "127.0.0.1:0", server.UDPHandler{Datagram: func(p server.UDPPeer, data []byte) error {
			peers <- kept{p, data}
			return p.Write(data)
		}})
		first, second := s.dial(), s.dial()
		first.echo("first")
		second.echo("second")
		p, other := <-peers, <-peers
		r.Must(p.Write([]byte("for the first")))
		r.Must(p.WriteTo([]byte("for the second"), other.RemoteAddr()))
		first.expect("for the first")
		second.expect("for the second")
		if p.Task().Err() == nil {
			r.Error("the task outlived its call")
		}
		if p.WriteTo(nil, netip.AddrPort{}) == nil || p.WriteTo(nil, netip.MustParseAddrPort("[::1]:9")) == nil {
			r.Error("an unusable address was taken")
		}
		r.Must(s.stop())
		if !bytes.Equal(other.data, bytes.Repeat([]byte{0xDB}, 6)) {
			r.Errorf("debug mode left %q", other.data)
		}
		if err := p.Write(nil); !errors.Is(err, net.ErrClosed) {
			r.Errorf("a write after the stop gave %v", err)
		}
	})
}

func TestUDPListenerOutlivesAPeerThatHasGone(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		gate := make(udpGate)
		s := udpServe(r, gate.echo)
		gone, stays := s.dial(), s.dial()
		gone.send("wait", "more", "more")
		r.Must(gone.Close())
		close(gate)
		r.Eventually("the replies have left", func() bool { return s.counts().Sent == 3 })
		stays.echo("still there")
	})
}

func TestUDPForwarder(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		upstream := udpServe(r, func(p server.UDPPeer, data []byte) error { return p.Write(bytes.ToUpper(data)) })
		c := udpServe(r, func(p server.UDPPeer, query []byte) error {
			conn, err := p.Worker().Loop().DialUDP(p.Task(), upstream.addr.String())
			if err != nil {
				return err
			}
			defer conn.Close()
			if err := conn.Write(query); err != nil {
				return err
			}
			reply, err := conn.Read(p.Task(), rig.Patience)
			return errors.Join(err, p.Write(reply))
		}).dial()
		c.send("a", "b", "c")
		c.expect("A", "B", "C")
	})
}

func TestUDPStopAnswersWhatHasArrived(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		gate := make(udpGate)
		s := udpServe(r, gate.echo)
		c, sent := s.dial(), append([]string{"wait"}, udpNumbers(100)...)
		c.send(sent...)
		s.drain()
		<-s.Draining().Done()
		close(gate)
		r.Must(s.wait())
		c.expect(sent...)
	})
}

func TestUDPStopCancelsHandlersAtTheDrainTimeout(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := udpStart(r, server.Config{DrainTimeout: 20 * time.Millisecond}, "127.0.0.1:0", server.UDPHandler{Datagram: make(udpGate).echo})
		s.dial().send("wait", "never", "never")
		s.awaitReceived(3)
		if err := s.stop(); !errors.Is(err, cluster.ErrDrainTimeout) || !strings.Contains(err.Error(), "3 datagrams") {
			r.Errorf("the stop gave %v", err)
		}
		if got := s.counts(); got.Dropped["stopped"] != 2 || got.Pending != 0 {
			r.Errorf("the counts are %+v", got)
		}
	})
}

func TestUDPSecondServerFindsTheAddressInUse(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := udpStart(r, server.Config{Workers: 2}, "127.0.0.1:0", server.UDPHandler{Datagram: udpEcho})
		second := server.New(server.Config{Driver: reactor.Driver(r.Driver), Workers: 2})
		second.UDP("127.0.0.1:0", server.UDPHandler{Datagram: udpEcho}) // which must be closed again
		second.UDP(s.addr.String(), server.UDPHandler{Datagram: udpEcho})
		if err := second.Start(r.Context()); !errors.Is(err, syscall.EADDRINUSE) {
			r.Errorf("the start gave %v", err)
		}
		s.dial().echo("still mine")
	})
}

func TestUDPBadSettingsFailTheStart(t *testing.T) {
	echo := server.UDPHandler{Datagram: udpEcho}
	for want, add := range map[string]func(*server.Server){
		"Datagram function is nil": func(s *server.Server) { s.UDP("127.0.0.1:0", server.UDPHandler{}) },
		"MaxPending":               func(s *server.Server) { s.UDP("127.0.0.1:0", server.UDPHandler{Datagram: udpEcho, MaxPending: -1}) },
		"needs an IP address":      func(s *server.Server) { s.UDP("unix:/tmp/x", echo) },
		"from 0 to 65535":          func(s *server.Server) { s.UDP(":70000", echo) },
		"PROXY protocol":           func(s *server.Server) { s.UDP("127.0.0.1:0", echo).SetProxyProtocol("127.0.0.1") },
		"bad address":              func(s *server.Server) { s.TCP("udp://127.0.0.1:0", tcpEchoLines()) },
	} {
		srv := server.New(server.Config{Workers: 1})
		add(srv)
		ctx, cancel := context.WithCancel(t.Context())
		if err := srv.Start(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		cancel()
	}
}
