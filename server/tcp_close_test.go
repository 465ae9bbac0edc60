package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func TestTCPHandlerEndsTheConnectionAfterItsReplyAndBeforeTheNextFrame(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*tcpConn) error
		reason error
	}{
		"Close":               {func(c *tcpConn) error { c.Close(); return nil }, nil},
		"an error":            {func(*tcpConn) error { return errTCPRefused }, errTCPRefused},
		"Close, and an error": {func(c *tcpConn) error { c.Close(); return errTCPRefused }, errTCPRefused},
		"Close, and a write":  {func(c *tcpConn) error { c.Close(); return tcpEcho(c, nil) }, nil},
		"Close, and an await": {func(c *tcpConn) error { c.Close(); return c.Task().Sleep(time.Hour) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				quiet := server.Config{StallThreshold: reactor.NoStallReports} // a busy machine would log starvation
				s := tcpServe(r, quiet, tcpHandler{Framing: server.Lines{}, Frame: func(conn *tcpConn, line []byte) error {
					if conn.State.frames > 1 {
						r.Error("a later frame was handled")
					}
					return errors.Join(tcpEcho(conn, line), c.end(conn))
				}})
				client := s.dial()
				client.send("bye\nunheard\n")
				client.expectLast("bye\n")
				if s.expectReason(c.reason); r.Logged() != "" {
					r.Error("a reason that Close was given was logged too")
				}
			})
		})
	}
}

func TestTCPAbortResetsThePeerAndGivesCloseItsReason(t *testing.T) {
	for given, want := range map[error]error{errTCPRefused: errTCPRefused, nil: reactor.ErrAborted} {
		rig.Each(t, func(r *rig.Rig) {
			s := tcpServe(r, server.Config{}, tcpHandler{Frame: func(c *tcpConn, data []byte) error {
				defer c.Abort(given)
				return tcpEcho(c, data)
			}})
			client := s.dial()
			client.send("x")
			if got, err := io.ReadAll(client); err == nil || len(got) > 0 {
				r.Errorf("read %q, %v; want a reset", got, err)
			}
			s.expectReason(want)
		})
	}
}

func TestTCPFramingErrorIsTheReason(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: tcpVarint{}, Frame: tcpEcho})
		client := s.dial()
		client.send("\x02ok" + strings.Repeat("\xff", 11))
		client.expectLast("\x02ok")
		s.expectReason(server.ErrBadFrame)
	})
}

func TestTCPErrorIsLoggedWhenThereIsNoClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		h := tcpEchoLines()
		h.Open = func(*tcpConn) error { return errTCPRefused }
		tcpStart(r, server.Config{}, h).dial().expectLast("")
		r.AwaitLog(errTCPRefused.Error())
	})
}

func TestTCPResetCancelsAnAwaitingHandlerButNotClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		awaits := make(chan error, 2)
		s := tcpServe(r, server.Config{}, tcpHandler{
			Framing: server.Lines{},
			Frame: func(c *tcpConn, line []byte) error {
				err := errors.Join(tcpEcho(c, line), c.Task().Sleep(time.Hour))
				awaits <- err
				return nil
			},
			Close: func(c *tcpConn, _ error) { awaits <- c.Task().Sleep(time.Millisecond) },
		})
		client := s.dial()
		client.send("first\nunheard\n")
		client.expect("first\n")
		r.Reset(client.Client)
		reason, cancelled := rig.Receive(r, s.reasons), rig.Receive(r, awaits)
		if reason == nil || !errors.Is(cancelled, context.Canceled) || !errors.Is(cancelled, reason) {
			r.Errorf("the await returned %v, and Close got %v", cancelled, reason)
		}
		r.Must(rig.Receive(r, awaits))
	})
}

func TestTCPReasonKeepsBothTheErrorAndTheLossOfOutput(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := tcpServe(r, server.Config{WriteTimeout: time.Second}, tcpHandler{Frame: func(c *tcpConn, _ []byte) error {
			return errors.Join(tcpEcho(c, make([]byte, 1<<20)), errTCPRefused)
		}})
		s.dial().send("x")
		s.expectReason(errTCPRefused, reactor.ErrWriteTimeout)
	})
}

func TestTCPCrashCostsOnlyItsConnection(t *testing.T) {
	for how, crash := range map[string]func(){"panic": func() { panic("on purpose") }, "Goexit": runtime.Goexit} {
		for _, where := range []string{"Open", "Frame", "End", "Draining", "Close"} {
			t.Run(how+" in "+where, func(t *testing.T) {
				rig.Each(t, func(r *rig.Rig) { tcpSurviveCrash(r, where, crash) })
			})
		}
	}
}

func tcpSurviveCrash(r *rig.Rig, where string, crash func()) {
	opened := 0
	reach := func(c *tcpConn, here string) {
		if here == where && c.State.user == "victim" {
			crash()
		}
	}
	s := tcpServe(r, server.Config{}, tcpHandler{
		Framing: server.Lines{},
		Open: func(c *tcpConn) error {
			if opened++; opened == 2 {
				c.State.user = "victim"
			}
			defer reach(c, "Open")
			return tcpEcho(c, []byte("hi"))
		},
		Frame:    func(c *tcpConn, line []byte) error { reach(c, "Frame"); return tcpEcho(c, line) },
		End:      func(c *tcpConn) error { reach(c, "End"); c.Close(); return nil },
		Draining: func(c *tcpConn) { reach(c, "Draining") },
		Close:    func(c *tcpConn, _ error) { reach(c, "Close") },
	})
	bystander := s.dial()
	bystander.expect("hi\n")
	victim := s.dial()
	victim.expect("hi\n")
	switch where {
	case "Frame":
		victim.send("x\n")
	case "End", "Close":
		victim.finish("")
	case "Draining":
		s.drain()
	}
	victim.expectLast("")
	reason := rig.Receive(r, s.reasons)
	if _, crashed := errors.AsType[*scheduler.PanicError](reason); !crashed && where != "Close" {
		r.Errorf("Close got %v", reason)
	}
	r.AwaitLog("tcp_close_test.go") // the stack
	bystander.finish("still here\n")
	bystander.expectLast("still here\n")
	r.Must(s.stop())
}

func TestTCPInjectedResetsNeverReorderFramesOrHideALoss(t *testing.T) {
	faults := rig.Choppy
	faults.Reset = 0.03
	var sent strings.Builder
	for i := range 20 {
		fmt.Fprintln(&sent, i)
	}
	var clean, broken int
	for i := range uint64(40) {
		rig.Simulate(t, rig.Seed(t)+i, faults, func(r *rig.Rig) {
			s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, line []byte) error {
				if c.State.frames%3 == 0 {
					if err := c.Task().Sleep(time.Millisecond); err != nil {
						return err
					}
				}
				return tcpEcho(c, line)
			}})
			for range 3 { // later connections inherit the earlier ones' sessions
				client := s.dial()
				_, _ = io.WriteString(client, sent.String())
				_ = client.CloseWrite()
				got, _ := io.ReadAll(client)
				switch reason := rig.Receive(r, s.reasons); {
				case reason == nil && string(got) == sent.String():
					clean++
				case reason != nil && strings.HasPrefix(sent.String(), string(got)):
					broken++
				default:
					r.Fatalf("read %q, and Close got %v", got, reason)
				}
			}
			r.Must(s.stop())
		})
	}
	if clean == 0 || broken == 0 {
		t.Errorf("%d connections ended cleanly and %d did not; the test needs both", clean, broken)
	}
}
