package e2e

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rota/rota/server"
)

// A datagram is a command, a number, and a payload that those and its client decide.
const datagramHeader = 3

func (s *site) datagrams() server.UDPHandler {
	var busy sync.Map
	return server.UDPHandler{Datagram: func(p server.UDPPeer, data []byte) error {
		_, twice := busy.LoadOrStore(p.RemoteAddr(), nil)
		s.require(!twice, "two datagrams of %v were handled at once", p.RemoteAddr())
		defer busy.Delete(p.RemoteAddr())
		s.open.Add(1)
		defer s.open.Add(-1)
		if err := s.obey(data[0], p.Task().Sleep); err != nil {
			return err
		}
		return p.Write(data)
	}}
}

// forwarder asks from a socket of its own for each datagram, as a DNS forwarder does.
func (s *site) forwarder() server.UDPHandler {
	return server.UDPHandler{Datagram: func(p server.UDPPeer, data []byte) error {
		s.open.Add(1)
		defer s.open.Add(-1)
		far, err := p.Worker().Loop().DialUDP(p.Task(), s.doors[udpDoor].Addr().String())
		if err != nil {
			return err
		}
		defer far.Close()
		if err := far.Write(data); err != nil {
			return err
		}
		reply, err := far.Read(p.Task(), forwardTimeout)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, syscall.ECONNREFUSED), p.Task().Err() != nil:
			return nil // the client decides whether the loss has an excuse
		case err != nil:
			return err
		}
		return p.Write(reply)
	}}
}

// forwardTimeout outlasts the stalls of a loop.
const forwardTimeout = time.Minute

// visitUDP plays the peer that seed describes. Unless the network or a stop is to blame, each of its datagrams must be echoed once, in order.
func (w *world) visitUDP(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	at := pick(random, udpDoor, udpDoor, forwardDoor)
	conn, err := w.ConnectUDP(net.UDPAddrFromAddrPort(netip.MustParseAddrPort(w.addresses[at])))
	if err != nil {
		w.Errorf("peer %d: %v", seed, err)
		return
	}
	defer conn.Close()
	number, burst := uint16(0), 100<<10
	if !w.Simulated() {
		burst = 16 << 10 // so that all peers together fit half of Linux's usual receive buffer
	}
	for range 1 + random.IntN(6) {
		var awaited [][]byte
		for room := burst; room > 0 && len(awaited) < 16; number++ {
			command := pick(random, echoAtOnce, echoAtOnce, echoLater)
			if at == udpDoor && w.udpFaults.Loss+w.udpFaults.Reorder == 0 && oneIn(random, 40) {
				command = crashInstead
			}
			size := pick(random, 100, 100, upTo(random, min(room, 65507-datagramHeader)))
			d := slices.Concat(binary.BigEndian.AppendUint16([]byte{command}, number), payload(seed+uint64(number), size))
			if _, err = conn.Write(d); err != nil {
				break
			}
			if room -= 2*size + 1024; command != crashInstead {
				awaited = append(awaited, d)
			}
		}
		if err == nil {
			err = w.expectEchoes(conn, awaited)
		}
		if _, isWrong := errors.AsType[wrongError](err); isWrong || err != nil && w.udpFaults.Loss == 0 && !w.stopped() {
			w.Errorf("peer %d, at the %s door: %v", seed, at, err)
		}
		if err != nil {
			return
		}
		time.Sleep(time.Duration(random.Int64N(int64(5 * time.Millisecond))))
	}
}

func (w *world) expectEchoes(conn net.Conn, awaited [][]byte) (err error) {
	buf, missed := make([]byte, 1<<16), error(nil)
	for len(awaited) > 0 && err == nil {
		var n int
		if err = conn.SetReadDeadline(time.Now().Add(w.patience)); err == nil {
			n, err = conn.Read(buf)
		}
		switch i := slices.IndexFunc(awaited, func(d []byte) bool { return bytes.Equal(d, buf[:n]) }); {
		case err != nil:
		case i < 0:
			return wrong("a datagram of %d bytes is corrupt, repeated, late or another's: %.20q", n, buf[:n])
		case i > 0 && w.udpFaults.Reorder == 0: // those before it may not come any more
			awaited, missed = awaited[i+1:], errors.New("a datagram was lost or overtaken")
		default:
			awaited = slices.Delete(awaited, i, i+1)
		}
	}
	return errors.Join(missed, err)
}
