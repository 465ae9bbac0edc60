package server_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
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

// tcpHeartbeat awaits, tells the peer how long it has been quiet, and gives up at 15 s.
func tcpHeartbeat(c *tcpConn, quiet time.Duration) error {
	if quiet >= 15*time.Second {
		return errTCPRefused
	}
	return errors.Join(c.Task().Sleep(time.Millisecond), tcpEcho(c, []byte(quiet.String())))
}

func TestTCPIdleIsToldTheQuietSinceTheLastByteAndMayGiveUp(t *testing.T) {
	for name, activity := range map[string]func(tcpClient){
		"a frame":                  func(c tcpClient) { c.roundTrip("pong\n") },
		"part of a frame":          func(c tcpClient) { c.send("po") },
		"a frame and a half-close": func(c tcpClient) { c.finish("pong\n"); c.expect("pong\n") },
	} {
		t.Run(name, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				h := tcpEchoLines()
				h.IdleTimeout, h.Idle, h.End = 5*time.Second, tcpHeartbeat, func(*tcpConn) error { return nil }
				s := tcpServe(r, server.Config{}, h)
				client := s.dial()
				client.expect("5s\n10s\n")
				activity(client)
				start := time.Now()
				client.expect("5s\n10s\n")
				s.expectReason(errTCPRefused)
				s.expectAbout(start, 15*time.Second)
				client.expectLast("")
			})
		})
	}
}

func TestTCPIdleDoesNotHoldUpAStop(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		h := tcpEchoLines()
		h.IdleTimeout, h.Idle = 5*time.Second, tcpHeartbeat
		s := tcpServe(r, server.Config{}, h)
		client := s.dial()
		client.expect("5s\n")
		s.drain()
		client.expectLast("")
		s.expectReason(nil)
	})
}
