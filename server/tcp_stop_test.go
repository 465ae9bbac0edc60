package server_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func TestTCPStopClosesAConnectionAfterASecondOfQuiet(t *testing.T) {
	for name, c := range map[string]struct{ before, after func(tcpClient) }{
		"idle":        {func(tcpClient) {}, func(tcpClient) {}},
		"half-closed": {func(c tcpClient) { c.finish("") }, func(tcpClient) {}},
		"with a frame on its way": {func(tcpClient) {}, func(c tcpClient) {
			time.Sleep(time.Second / 2)
			c.roundTrip("late\n")
		}},
		"inside a frame": {func(c tcpClient) { c.send("ha") }, func(c tcpClient) {
			time.Sleep(5 * time.Second)
			c.send("lf\n")
			c.expect("half\n")
		}},
		"awaiting": {func(c tcpClient) { c.send("slow\n") }, func(c tcpClient) { c.expect("slow\n") }},
	} {
		t.Run(name, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				s := tcpServe(r, server.Config{}, tcpHandler{
					Framing: server.Lines{},
					Frame: func(c *tcpConn, line []byte) error {
						if string(line) == "slow" {
							return errors.Join(c.Task().Sleep(5*time.Second), tcpEcho(c, line))
						}
						return tcpEcho(c, line)
					},
					End: func(*tcpConn) error { return nil },
				})
				client := s.dial()
				c.before(client)
				time.Sleep(time.Second)
				s.drain()
				c.after(client)
				start := time.Now()
				s.expectReason(nil)
				s.expectAbout(start, time.Second)
				client.expectLast("")
				r.Must(s.wait())
			})
		})
	}
}

func TestTCPDrainingIsCalledWhileAFrameAwaits(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{
			Framing: server.Lines{},
			Frame: func(c *tcpConn, line []byte) error {
				return errors.Join(tcpEcho(c, line), c.Task().Sleep(time.Hour))
			},
			Draining: func(c *tcpConn) {
				_ = tcpEcho(c, []byte("goodbye"))
				c.Close()
			},
		})
		client := s.dial()
		client.roundTrip("wait\n")
		s.drain()
		client.expectLast("goodbye\n")
		s.expectReason(nil)
		r.Must(s.wait())
	})
}

func TestTCPConnectionThatDrainingLeavesOpenIsAbortedAtTheTimeout(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		h := tcpEchoLines()
		h.Draining = func(*tcpConn) {}
		s := tcpServe(r, server.Config{DrainTimeout: 10 * time.Second}, h)
		client := s.dial()
		client.roundTrip("before\n")
		start := time.Now()
		s.drain()
		time.Sleep(5 * time.Second)
		client.roundTrip("during\n")
		s.expectReason(cluster.ErrDrainTimeout)
		s.expectAbout(start, 10*time.Second)
		if err := s.wait(); !errors.Is(err, cluster.ErrDrainTimeout) {
			r.Errorf("Wait returned %v", err)
		}
	})
}

func TestTCPStopWaitsForACloseThatAwaits(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		h, saved := tcpEchoLines(), false
		h.Close = func(c *tcpConn, _ error) { saved = c.Task().Sleep(5*time.Second) == nil }
		s := tcpServe(r, server.Config{OnStop: func(*scheduler.Task, *cluster.Worker) error {
			if !saved {
				return errors.New("OnStop ran before Close had finished")
			}
			return nil
		}}, h)
		s.dial().roundTrip("hello\n")
		r.Must(s.stop())
	})
}

func TestTCPConnectionsStayForTheirListenersOwnDrainTimeoutAndThenCloseGracefully(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		ctx, stop := context.WithCancel(r.Context())
		defer stop()
		srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(r.Driver)})
		ln := srv.TCP("127.0.0.1:0", tcpEchoLines())
		ln.SetDrainTimeout(20 * time.Second)
		r.Must(srv.Start(ctx))
		device, start := r.Dial(ln.Addr()), time.Now()
		stop()
		rest, err := io.ReadAll(device)
		if took := time.Since(start); err != nil || len(rest) > 0 || took < 17*time.Second {
			r.Errorf("it ended after %v, with %q and %v", took, rest, err)
		}
		device.Close()
		r.Must(srv.Wait())
	})
}
