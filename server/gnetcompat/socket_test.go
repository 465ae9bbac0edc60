package gnetcompat_test

import (
	"errors"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2"
	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server/gnetcompat"
)

func setEveryOption(c gnet.Conn) error {
	return errors.Join(
		c.SetReadBuffer(64<<10), c.SetWriteBuffer(64<<10), c.SetNoDelay(true), c.SetLinger(-1),
		c.SetKeepAlivePeriod(time.Minute), c.SetKeepAlive(true, time.Minute, time.Second, 3), c.SetKeepAlive(false, 0, 0, 0),
	)
}

func TestOptionsAreAcceptedUntilTheClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		c := serve(r, gnetcompat.Config{}, hooks{}).dial()
		r.Must(setEveryOption(c.conn))
		expectIs(r, c.conn.SetReadBuffer(-1), gneterrors.ErrNegativeSize)
		expectMention(r, c.conn.SetKeepAlivePeriod(time.Millisecond), "at least a second")
		r.Must(c.conn.Close())
		c.expectLast("")
		expectEqual(r, r.Logged(), "")
		expectIs(r, c.conn.SetNoDelay(true), net.ErrClosed)
		expectIs(r, c.conn.SetLinger(0), net.ErrClosed)
	})
}

func TestUnixSocket(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		c := serveAt(r, "unix:"+filepath.Join(r.TempDir(), "s"), gnetcompat.Config{}, hooks{traffic: echo}).dial()
		c.expectEcho("ping")
		expectIs(r, c.conn.SetKeepAlivePeriod(time.Minute), gneterrors.ErrUnsupportedOp)
	})
}

func TestWhatCannotCarryOverSaysSo(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		var engine gnet.Engine
		s := serve(r, gnetcompat.Config{}, hooks{boot: func(e gnet.Engine) gnet.Action { engine = e; return gnet.None }})
		c := s.dial()
		expectIs(r, engine.Stop(r.Context()), gneterrors.ErrEmptyEngine)
		expectEqual(r, engine.CountConnections(), -1)
		expectEqual(r, c.conn.Fd(), -1)
		_, dup := c.conn.Dup()
		_, register := c.conn.EventLoop().Register(r.Context(), s.addr)
		_, enroll := c.conn.EventLoop().Enroll(r.Context(), c)
		for _, err := range []error{dup, register, enroll} {
			expectIs(r, err, gneterrors.ErrUnsupportedOp)
		}
		expectIs(r, c.conn.EventLoop().Close(nil), gneterrors.ErrInvalidNetConn)
	})
}
