package server_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

func TestTCPIdleTimeoutCountsFromTheLastActivity(t *testing.T) {
	const timeout = 5 * time.Second
	for name, activity := range map[string]func(tcpClient){
		"the connection": func(tcpClient) {},
		"a frame": func(c tcpClient) {
			for range 3 {
				time.Sleep(timeout - time.Second)
				c.roundTrip("ping\n")
			}
		},
		"part of a frame":   func(c tcpClient) { time.Sleep(time.Second); c.send("pi") },
		"a handler's await": func(c tcpClient) { c.roundTrip("slow\n") },
		"a half-close":      func(c tcpClient) { time.Sleep(time.Second); c.finish("") },
	} {
		t.Run(name, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				s := tcpServe(r, server.Config{}, tcpHandler{
					Framing: server.Lines{}, IdleTimeout: timeout,
					Frame: func(c *tcpConn, line []byte) error {
						if string(line) == "slow" {
							return errors.Join(c.Task().Sleep(3*timeout), tcpEcho(c, line))
						}
						return tcpEcho(c, line)
					},
					End: func(*tcpConn) error { return nil },
				})
				client := s.dial()
				activity(client)
				start := time.Now()
				s.expectReason(reactor.ErrReadTimeout)
				s.expectAbout(start, timeout)
				client.expectLast("")
			})
		})
	}
}

func TestTCPHasNoIdleTimeoutByDefault(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		client := tcpServe(r, server.Config{}, tcpEchoLines()).dial()
		r.Must(client.SetDeadline(time.Now().Add(25 * time.Hour)))
		time.Sleep(24 * time.Hour)
		client.roundTrip("still here\n")
	})
}

func TestTCPHalfClosedClientIsNotIdleWhileItIsBeingAnswered(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		h, reply := tcpEchoLines(), strings.Repeat("x", 1<<20)
		h.IdleTimeout = time.Second
		h.End = func(c *tcpConn) error {
			c.Task().Loop().SetTimeout(5*time.Second, func() {
				_ = tcpEcho(c, []byte("more"))
				c.Close()
			})
			return tcpEcho(c, []byte(reply))
		}
		s := tcpServe(r, server.Config{}, h)
		client := s.dial()
		client.finish("")
		time.Sleep(10 * time.Second)
		client.expectLast(reply + "\nmore\n")
		s.expectReason(nil)
	})
}
