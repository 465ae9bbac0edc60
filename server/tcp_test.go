package server_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func TestTCPEachConnectionHasItsOwnState(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{Workers: 2}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, line []byte) error {
			c.State.user += string(line)
			return tcpEcho(c, fmt.Appendf(nil, "%s %d", c.State.user, c.State.frames))
		}})
		clients := map[string]tcpClient{"a": s.dial(), "b": s.dial(), "c": s.dial()}
		for round := 1; round <= 3; round++ {
			for name, client := range clients {
				client.send(name + "\n")
				client.expect(fmt.Sprintf("%s %d\n", strings.Repeat(name, round), round))
			}
		}
	})
}

func TestTCPFramesWaitForALoginWhileOtherClientsAreServed(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var approve func(struct{}, error)
		checking := make(chan struct{})
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, line []byte) error {
			switch string(line) {
			case "login ada":
				var check *scheduler.Future[struct{}]
				check, approve = scheduler.NewFuture[struct{}](c.Task().Loop())
				close(checking)
				if _, err := check.Await(c.Task()); err != nil {
					return err
				}
				c.State.user = string(line[len("login "):]) // the frame must have survived the await
				return nil
			case "approve":
				approve(struct{}{}, nil)
			}
			return tcpEcho(c, fmt.Appendf(nil, "%s%s", c.State.user, line))
		}})
		var sent, want strings.Builder
		for i := range 2000 { // enough to move the input buffer, and to need several turns
			fmt.Fprintf(&sent, " %d\n", i)
			fmt.Fprintf(&want, "ada %d\n", i)
		}
		ada, other := s.dial(), s.dial()
		ada.send("login ada\n")
		rig.Receive(r, checking)
		ada.finish(sent.String())
		other.roundTrip("hello\n")
		other.roundTrip("approve\n")
		ada.expectLast(want.String())
	})
}

func TestTCPFunctionsRunOneAtATimeInOrderThoughEachAwaits(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var calls []string
		step := func(c *tcpConn, name string) error {
			calls = append(calls, name)
			err := c.Task().Sleep(time.Millisecond)
			calls = append(calls, fmt.Sprint(err))
			return err
		}
		s := tcpServe(r, server.Config{}, tcpHandler{
			Framing: server.Lines{},
			Open:    func(c *tcpConn) error { return step(c, "open") },
			Frame:   func(c *tcpConn, line []byte) error { return step(c, string(line)) },
			End:     func(c *tcpConn) error { defer c.Close(); return step(c, "end") },
			Close:   func(c *tcpConn, _ error) { _ = step(c, "close") },
		})
		s.dial().finish("one\ntwo\n")
		s.expectReason(nil)
		if got, want := strings.Join(calls, " "), "open <nil> one <nil> two <nil> end <nil> close <nil>"; got != want {
			r.Errorf("got %s, want %s", got, want)
		}
	})
}

// tcpVarint is a user's own framing: a varint length, then that many bytes.
type tcpVarint struct{}

func (tcpVarint) Split(data []byte, _ int) (frame []byte, size int, err error) {
	length, header := binary.Uvarint(data)
	if header < 0 || length > 1<<30 {
		return nil, 0, server.ErrBadFrame
	}
	if size = header + int(length); header == 0 || size > len(data) {
		return nil, size, nil
	}
	return data[header:size], size, nil
}

func (tcpVarint) Append(dst, frame []byte) ([]byte, error) {
	return append(binary.AppendUvarint(dst, uint64(len(frame))), frame...), nil
}

func TestTCPEveryFramingTakesAFrameOfMaxFrameAndNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		framing        server.Framing
		fits, tooLarge string
	}{
		"a line":                 {server.Lines{}, "1234567\n", "12345678\n"},
		"a line that never ends": {server.Lines{CRLF: true}, "123456\r\n", "12345678"},
		"a delimiter":            {server.Delimited{Delimiter: "END"}, "12345END", "123456END"},
		"a length alone":         {server.LengthPrefixed{Width: 2, LittleEndian: true, Offset: 1}, "\x00\x05\x0012345", "\x00\x06\x00"},
		"the greatest length":    {server.LengthPrefixed{Width: 8}, strings.Repeat("\x00", 8), strings.Repeat("\xff", 8)},
		"the user's own":         {tcpVarint{}, "\x071234567", "\x08"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				s := tcpServe(r, server.Config{}, tcpHandler{Framing: c.framing, MaxFrame: 8, Frame: tcpEcho})
				client := s.dial()
				client.send(c.fits + c.fits + c.tooLarge)
				client.expectLast(c.fits + c.fits)
				s.expectReason(server.ErrFrameTooLarge)
			})
		})
	}
}

func TestTCPMaxFrameIsFourMiBByDefault(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpEchoLines())
		client := s.dial()
		client.roundTrip(strings.Repeat("x", 4<<20-1) + "\n")
		client.finish(strings.Repeat("x", 4<<20))
		s.expectReason(server.ErrFrameTooLarge)
	})
}

func TestTCPUnframedInputIsCutAtMaxFrame(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{MaxFrame: 3, Frame: func(c *tcpConn, data []byte) error {
			if len(data) == 0 || cap(data) > 3 { // spare capacity would let append overwrite later input
				r.Errorf("a frame has length %d and capacity %d", len(data), cap(data))
			}
			return tcpEcho(c, data)
		}})
		s.dial().roundTrip("0123456789")
	})
}

func TestTCPRefusedWriteFrameSendsNothingAndKeepsTheConnection(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, line []byte) error {
			if _, err := c.WriteFrame([]byte("two\nlines")); !errors.Is(err, server.ErrBadFrame) {
				r.Errorf("WriteFrame returned %v", err)
			}
			return tcpEcho(c, line)
		}})
		client := s.dial()
		client.roundTrip("one\n")
		client.roundTrip("two\n")
	})
}

func TestTCPConnWorksFromAnotherGoroutineAndFailsOnceClosed(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		h, conns, results := tcpEchoLines(), make(chan *tcpConn, 1), make(chan error, 1)
		h.Open = func(c *tcpConn) error {
			conns <- c
			_, err := c.Write(fmt.Appendln(nil, c.RemoteAddr(), c.LocalAddr()))
			return errors.Join(err, c.SetNoDelay(true), c.SetKeepAlive(time.Minute))
		}
		s := tcpServe(r, server.Config{}, h)
		client := s.dial()
		client.expect(fmt.Sprintln(client.LocalAddr(), s.addr))
		c := rig.Receive(r, conns)
		r.Must(c.PostWrite([]byte("news"), nil))
		client.expect("news")

		r.Must(c.Worker().Loop().Post(func() { c.Task() }))
		r.AwaitLog("Conn.Task was called outside")

		r.Must(c.Worker().Loop().Post(c.Close))
		client.expectLast("")
		s.expectReason(nil)
		r.Must(c.Worker().Loop().Post(func() {
			c.CloseWrite()
			c.Close()
			c.Abort(nil)
			results <- tcpEcho(c, []byte("late"))
		}))
		if err := rig.Receive(r, results); !errors.Is(err, reactor.ErrClosed) {
			r.Errorf("a late write returned %v", err)
		}
	})
}

func TestTCPSenselessSettingsAreNamed(t *testing.T) {
	framed := func(framing server.Framing) tcpHandler {
		return tcpHandler{Framing: framing, MaxFrame: 4, Frame: tcpEcho}
	}
	for want, h := range map[string]server.TCPService{
		"it has no handler":                     nil,
		"Frame function is nil":                 tcpHandler{},
		"MaxFrame is -1":                        tcpHandler{Frame: tcpEcho, MaxFrame: -1},
		"IdleTimeout is -1s":                    tcpHandler{Frame: tcpEcho, IdleTimeout: -time.Second},
		"Delimiter is empty":                    framed(server.Delimited{}),
		"no room for Delimited.Delimiter":       framed(&server.Delimited{Delimiter: "12345"}),
		"Width is 9":                            framed(server.LengthPrefixed{Width: 9}),
		"Width is -1":                           framed(server.LengthPrefixed{Width: -1}),
		"Offset is -1":                          framed(server.LengthPrefixed{Offset: -1}),
		"no room for LengthPrefixed.Offset, 1,": framed(server.LengthPrefixed{Offset: 1}),
	} {
		ctx, cancel := context.WithCancel(t.Context())
		srv := server.New(server.Config{})
		srv.TCP("127.0.0.1:0", h)
		err := srv.Start(ctx)
		if cancel(); err == nil {
			_ = srv.Wait()
		}
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "127.0.0.1:0") {
			t.Errorf("got %v, want the address and %q", err, want)
		}
	}
}

func TestTCPFramesArriveWholeHoweverTheNetworkCutsThem(t *testing.T) {
	framings := []server.Framing{server.Lines{CRLF: true}, server.Delimited{Delimiter: "-=-"}, server.LengthPrefixed{Width: 3, Offset: 2}, tcpVarint{}}
	for i := range 5 * len(framings) {
		rig.Simulate(t, rig.Seed(t)+uint64(i), rig.Choppy, func(r *rig.Rig) {
			framing := framings[i%len(framings)]
			s := tcpServe(r, server.Config{}, tcpHandler{Framing: framing, Frame: func(c *tcpConn, frame []byte) error {
				_, err := c.Write(fmt.Appendf(nil, "[%s]", frame))
				return err
			}})
			var wire []byte
			var want string
			for size := 0; size < 200; size += 13 {
				frame, err := strings.Repeat("x", size), error(nil)
				wire, err = framing.Append(wire, []byte(frame))
				r.Must(err)
				want += "[" + frame + "]"
			}
			client := s.dial()
			for piece := range slices.Chunk(wire, 1+i*i) {
				client.send(string(piece))
				time.Sleep(time.Millisecond)
			}
			client.expect(want)
		})
	}
}
