package server_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestTCPHalfClosedClientGetsEveryReplyAndThenTheEnd(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		reply := strings.Repeat("x", 300<<10)
		s := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: func(c *tcpConn, _ []byte) error {
			return errors.Join(c.Task().Sleep(time.Millisecond), tcpEcho(c, []byte(reply)))
		}})
		client := s.dial()
		client.finish("1\n2\n3\n")
		client.expectLast(strings.Repeat(reply+"\n", 3))
		s.expectReason(nil)
	})
}

func TestTCPEndLeavesTheConnectionOpenForALateReply(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		h := tcpEchoLines()
		h.End = func(c *tcpConn) error {
			c.Task().Loop().SetTimeout(time.Millisecond, func() {
				_ = tcpEcho(c, []byte("late"))
				c.Close()
			})
			return nil
		}
		s := tcpServe(r, server.Config{}, h)
		client := s.dial()
		client.finish("early\n")
		client.expectLast("early\nlate\n")
		s.expectReason(nil)
	})
}

func TestTCPInputThatStopsInsideAFrameIsAnError(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		h := tcpEchoLines()
		h.End = func(*tcpConn) error { r.Error("End was called"); return nil }
		s := tcpServe(r, server.Config{}, h)
		client := s.dial()
		client.finish("whole\nhal")
		client.expectLast("whole\n")
		s.expectReason(io.ErrUnexpectedEOF)
	})
}

// With both FINs sent the socket is released, while frames still wait behind an await.
func TestTCPFramesAndEndStillComeAfterCloseWrite(t *testing.T) {
	for name, c := range map[string]struct {
		input, want string
		reason      error
	}{
		"to the end":        {"a\nb\nc\n", "a b c end", nil},
		"or to a cut frame": {"a\nb\nc", "a b", io.ErrUnexpectedEOF},
		"or to a Close":     {"a\nclose\nc\n", "a close", nil},
		"or to an Abort":    {"a\nabort\nc\n", "a abort", errTCPRefused},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				var handled []string
				handle := func(c *tcpConn, line []byte) error {
					if err := c.Task().Sleep(5 * time.Millisecond); err != nil {
						return err
					}
					switch handled = append(handled, string(line)); string(line) {
					case "close":
						c.Close()
					case "abort":
						c.Abort(errTCPRefused)
					default:
						return nil
					}
					return c.Task().Sleep(time.Hour) // which either must cancel
				}
				s := tcpServe(r, server.Config{}, tcpHandler{
					Framing: server.Lines{},
					Open:    func(c *tcpConn) error { c.CloseWrite(); return nil },
					Frame:   handle,
					End:     func(c *tcpConn) error { return handle(c, []byte("end")) },
				})
				client := s.dial()
				client.finish(c.input)
				client.expectLast("")
				if s.expectReason(c.reason); strings.Join(handled, " ") != c.want {
					r.Errorf("handled %q, want %q", handled, c.want)
				}
			})
		})
	}
}
