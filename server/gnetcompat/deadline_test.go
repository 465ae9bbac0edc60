package gnetcompat_test

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/gnetcompat"
)

// The sleeps here are on the virtual clock.

// idleEcho allows a second between messages.
var idleEcho = hooks{traffic: func(c gnet.Conn) gnet.Action {
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	return echo(c)
}}

func TestDeadlineClosesASilentConnection(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{})
		c := s.dial()
		r.Must(c.conn.SetDeadline(time.Now().Add(time.Hour)))
		r.Must(c.conn.SetDeadline(time.Now()))
		s.expectReason(os.ErrDeadlineExceeded)
		c.expectLast("")
		expectIs(r, c.conn.SetDeadline(time.Now()), net.ErrClosed)
	})
}

func TestReadDeadlineCanBePutOffAndCleared(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, idleEcho)
		c := s.dial()
		for range 5 {
			c.expectEcho("ping")
			time.Sleep(900 * time.Millisecond)
		}
		r.Must(c.conn.SetReadDeadline(time.Time{}))
		time.Sleep(10 * time.Second)
		c.expectEcho("ping")
		s.expectReason(reactor.ErrReadTimeout)
	})
}

func TestReadDeadlineSparesAPeerThatIsHeldBack(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		c := serve(r, gnetcompat.Config{}, idleEcho).dial()
		c.pour(plenty)
		time.Sleep(10 * time.Second)
		c.expectLast(plenty)
	})
}

func TestReadDeadlineSparesAPeerOfAStalledLoop(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		c := serve(r, gnetcompat.Config{}, idleEcho).dial()
		c.expectEcho("first")
		resume := stall(r, c.conn)
		c.send("in time")
		time.Sleep(10 * time.Second)
		resume()
		c.expect("in time")
		c.expectEcho("still open")
	})
}

func TestWriteDeadlineAbortsUnsentOutput(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		s, results := serve(r, gnetcompat.Config{}, hooks{}), make(chan error, 1)
		c := s.dial()
		r.Must(errors.Join(c.conn.SetWriteDeadline(time.Now().Add(time.Second)), c.conn.AsyncWrite([]byte(plenty), report(results))))
		time.Sleep(2 * time.Second)
		expectEqual(r, len(s.reasons), 1) // long before the server's own WriteTimeout
		s.expectReason(reactor.ErrWriteTimeout)
		expectIs(r, rig.Receive(r, results), os.ErrDeadlineExceeded)
	})
}

func TestPassedWriteDeadlineFailsOnlyAWrite(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{traffic: echo})
		c := s.dial()
		for range 2 {
			r.Must(c.conn.SetWriteDeadline(time.Now().Add(time.Second)))
			c.expectEcho("in time")
			time.Sleep(2 * time.Second)
		}
		c.send("late")
		s.expectReason(reactor.ErrWriteTimeout)
		c.expectLast("")
	})
}
