package server_test

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestTCPClientStopsBeingReadAndLaterLosesNothing(t *testing.T) {
	for name, open := range map[string]func(*tcpConn) error{
		"while it never reads":     nil,
		"while its handler awaits": func(c *tcpConn) error { return c.Task().Sleep(20 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				s := tcpServe(r, server.Config{}, tcpHandler{Open: open, Frame: tcpEcho})
				client, flood := s.dial(), strings.Repeat("0123456789", 1<<20)
				r.Must(client.SetWriteDeadline(time.Now().Add(10 * time.Second)))
				n, err := client.Write([]byte(flood))
				if !errors.Is(err, os.ErrDeadlineExceeded) || n > 1<<20 {
					r.Fatalf("the server took %d bytes: %v", n, err)
				}
				client.finish("")
				client.expectLast(flood[:n])
				s.expectReason(nil)
			})
		})
	}
}

func TestTCPNextFrameWaitsWhileTheOutputIsFull(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		var handled atomic.Int32
		reply := strings.Repeat("x", 512<<10)
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, _ []byte) error {
			handled.Add(1)
			return tcpEcho(c, []byte(reply))
		}})
		client := s.dial()
		client.finish("\n\n\n")
		if time.Sleep(time.Second); handled.Load() != 1 {
			r.Errorf("%d frames were handled", handled.Load())
		}
		client.expectLast(strings.Repeat(reply+"\n", 3))
	})
}

func TestTCPProducerThatWaitsForDrainIsWokenByAReset(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{Frame: func(c *tcpConn, _ []byte) (err error) {
			for chunk := make([]byte, 32<<10); err == nil; {
				err = errors.Join(tcpEcho(c, chunk), c.WaitDrain(c.Task()))
			}
			return err
		}})
		client := s.dial()
		client.send("x")
		client.expect("\x00")
		r.Reset(client.Client)
		if reason := rig.Receive(r, s.reasons); reason == nil || errors.Is(reason, backpressure.ErrOverflow) {
			r.Errorf("Close got %v, want the reset", reason)
		}
	})
}

func TestTCPProducerThatIgnoresTheWatermarkIsAborted(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		cfg := server.Config{Watermarks: backpressure.Watermarks{Max: 256 << 10}}
		s := tcpServe(r, cfg, tcpHandler{Frame: func(c *tcpConn, _ []byte) (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				err = tcpEcho(c, make([]byte, 32<<10))
			}
			return err
		}})
		s.dial().send("x")
		s.expectReason(backpressure.ErrOverflow)
	})
}

func TestTCPFloodOfFramesLetsTheLoopTurn(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		sinceTurn := 0
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, _ []byte) error {
			if sinceTurn++; sinceTurn == 1 {
				c.Task().Loop().SetImmediate(func() { sinceTurn = 0 })
			}
			if sinceTurn > 2000 {
				return errors.New("one connection kept the loop to itself")
			}
			return nil
		}})
		s.dial().finish(strings.Repeat("\n", 20_000))
		s.expectReason(nil)
	})
}
