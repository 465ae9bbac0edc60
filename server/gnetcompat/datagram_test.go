package gnetcompat_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/panjf2000/gnet/v2"
	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server/gnetcompat"
)

const anyUDPPort = "udp://127.0.0.1:0"

func udpOnBothEngines(t *testing.T, traffic func(gnet.Conn) gnet.Action, test func(*running)) {
	t.Run("gnet", func(t *testing.T) { test(serveOnGnet(t, anyUDPPort, hooks{traffic: traffic})) })
	rig.Each(t, func(r *rig.Rig) { test(serveAt(r, anyUDPPort, gnetcompat.Config{}, hooks{traffic: traffic})) })
}

type peer struct {
	net.Conn
	r *rig.Rig
}

func (s *running) peer() peer { return peer{s.DialUDP(s.addr), s.Rig} }

// exchange sends a datagram, and expects these in return.
func (p peer) exchange(text string, want ...string) {
	p.r.Helper()
	_, err := io.WriteString(p, text)
	p.r.Must(err)
	p.expect(want...)
}

func (p peer) expect(want ...string) {
	p.r.Helper()
	got := make([]byte, 1<<16)
	for _, text := range want {
		n, err := p.Read(got)
		p.r.Must(err)
		expectEqual(p.r, string(got[:n]), text)
	}
}

func TestDatagramsGetOnlyOnTrafficAndOutliveAnyClose(t *testing.T) {
	udpOnBothEngines(t, func(c gnet.Conn) gnet.Action {
		echo(c)
		_ = errors.Join(c.Close(), c.EventLoop().Close(c), c.Wake(nil))
		return gnet.Close
	}, func(s *running) {
		p := s.peer()
		for _, text := range []string{"one", "", strings.Repeat("large", 1800), "last"} {
			p.exchange(text, text)
		}
		s.end()
		expectEqual(s.Rig, len(s.opened)+len(s.reasons), 0)
	})
}

func TestNothingCarriesOverToTheNextDatagram(t *testing.T) {
	udpOnBothEngines(t, func(c gnet.Conn) gnet.Action {
		_, short := c.Peek(c.InboundBuffered() + 1)
		first, _ := c.Next(2)
		skipped, _ := c.Discard(1)
		fmt.Fprintln(c, string(first), skipped, c.InboundBuffered(), c.Context(), short)
		c.SetContext("set")
		fmt.Fprint(c, c.Context())
		return gnet.None
	}, func(s *running) {
		p := s.peer()
		p.exchange("abcdef", "ab 1 3 <nil> short buffer\n", "set")
		p.exchange("ghij", "gh 1 1 <nil> short buffer\n", "set")
	})
}

func TestKeptDatagramAnswersItsOwnSenderFromAnyGoroutine(t *testing.T) {
	kept := make(chan gnet.Conn, 1)
	udpOnBothEngines(t, func(c gnet.Conn) gnet.Action {
		kept <- c
		return gnet.None
	}, func(s *running) {
		peers, conns := []peer{s.peer(), s.peer()}, []gnet.Conn{}
		for _, p := range peers {
			p.exchange("hello")
			conns = append(conns, rig.Receive(s, kept))
		}
		for i, c := range conns {
			results := make(chan error, 3)
			s.Must(c.AsyncWrite(fmt.Append(nil, "async ", i), report(results)))
			expectEqual(s.Rig, len(results), 1)
			_, err := fmt.Fprint(c, "plain ", i)
			s.Must(errors.Join(err, c.Wake(report(results)), c.CloseWithCallback(report(results))))
			for range cap(results) {
				s.Must(rig.Receive(s, results))
			}
			peers[i].expect(fmt.Sprint("async ", i), fmt.Sprint("plain ", i))
			expectEqual(s.Rig, onLoop(s.Rig, c, c.InboundBuffered), 0)
		}
		expectEqual(s.Rig, len(kept), 0) // Wake calls no OnTraffic
	})
}

func TestSendToReachesAnotherPeer(t *testing.T) {
	senders := make(chan net.Addr, 1)
	udpOnBothEngines(t, func(c gnet.Conn) gnet.Action {
		if p, _ := c.Next(-1); string(p) == "join" {
			senders <- c.RemoteAddr()
			fmt.Fprint(c, c.RemoteAddr().(*net.UDPAddr), " ", c.LocalAddr().(*net.UDPAddr).IP)
		} else {
			n, err := c.SendTo(p, <-senders)
			fmt.Fprint(c, n, err)
		}
		return gnet.None
	}, func(s *running) {
		first := s.peer()
		first.exchange("join", first.LocalAddr().String()+" 127.0.0.1")
		s.peer().exchange("news", "4 <nil>")
		first.expect("news")
	})
}

func TestWhatADatagramRefuses(t *testing.T) {
	results := make(chan []error, 1)
	udpOnBothEngines(t, func(c gnet.Conn) gnet.Action {
		_, tooLong := c.Write(make([]byte, 1<<16))
		_, nowhere := c.SendTo(nil, nil)
		_, vector := c.Writev(nil)
		results <- []error{
			tooLong, nowhere, c.Flush(), vector, c.AsyncWritev(nil, nil), c.SetDeadline(time.Now()), c.SetReadDeadline(time.Now()),
			c.SetWriteDeadline(time.Now()), c.SetKeepAlivePeriod(time.Minute), c.SetKeepAlive(true, time.Minute, time.Minute, 1),
		}
		return gnet.None
	}, func(s *running) {
		s.peer().exchange("hello")
		got := rig.Receive(s, results)
		expectIs(s.Rig, got[0], syscall.EMSGSIZE)
		expectIs(s.Rig, got[1], gneterrors.ErrInvalidNetworkAddress)
		s.Must(got[2])
		for _, err := range got[3:] {
			expectIs(s.Rig, err, gneterrors.ErrUnsupportedOp)
		}
	})
}

func TestDatagramCanShutDownAfterItsReply(t *testing.T) {
	udpOnBothEngines(t, func(c gnet.Conn) gnet.Action {
		echo(c)
		return gnet.Shutdown
	}, func(s *running) {
		s.peer().exchange("bye", "bye")
		s.Must(s.wait())
	})
}

func TestPanicCostsOnlyItsDatagramAndReadFromSendsOne(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := serveAt(r, anyUDPPort, gnetcompat.Config{}, hooks{traffic: func(c gnet.Conn) gnet.Action {
			p, _ := c.Next(-1)
			if string(p) == "panic" {
				panic("bang")
			}
			_, _ = c.ReadFrom(iotest.OneByteReader(bytes.NewReader(p)))
			return gnet.None
		}})
		p := s.peer()
		p.exchange("panic")
		p.exchange("whole", "whole")
		r.AwaitLog("bang")
	})
}
