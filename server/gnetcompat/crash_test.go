package gnetcompat_test

import (
	"errors"
	"io"
	"runtime"
	"testing"

	"github.com/panjf2000/gnet/v2"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/gnetcompat"
)

func TestCrashCostsOnlyItsConnection(t *testing.T) {
	triggers := map[string]func(c client, crashing gnet.AsyncCallback){
		"OnTraffic":     func(c client, _ gnet.AsyncCallback) { c.send("x") },
		"Wake":          func(c client, _ gnet.AsyncCallback) { c.r.Must(c.conn.Wake(nil)) },
		"callback":      func(c client, crashing gnet.AsyncCallback) { c.r.Must(c.conn.AsyncWrite(nil, crashing)) },
		"held callback": func(c client, crashing gnet.AsyncCallback) { c.r.Must(c.conn.AsyncWrite([]byte(plenty), crashing)) },
		"OnClose":       func(c client, _ gnet.AsyncCallback) { c.r.Must(c.conn.Close()) },
	}
	for how, crash := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		for where, trigger := range triggers {
			t.Run(how+" in "+where, func(t *testing.T) { virtual(t, func(r *rig.Rig) { testCrash(r, where, crash, trigger) }) })
		}
	}
}

func testCrash(r *rig.Rig, where string, crash func(), trigger func(client, gnet.AsyncCallback)) {
	s := serve(r, gnetcompat.Config{}, hooks{
		traffic: func(c gnet.Conn) gnet.Action {
			if c.Context() != nil {
				crash()
			}
			return echo(c)
		},
		close: func(c gnet.Conn, _ error) gnet.Action {
			if c.Context() == "OnClose" {
				crash()
			}
			return gnet.None
		},
	})
	doomed, spared := s.dial(), s.dial()
	onLoop(r, doomed.conn, func() bool { doomed.conn.SetContext(where); return true })
	trigger(doomed, func(gnet.Conn, error) error { crash(); return nil })
	_, err := io.Copy(io.Discard, doomed)
	r.Must(errors.Join(err, doomed.Close()))
	_, crashed := errors.AsType[*scheduler.PanicError](rig.Receive(r, s.reasons))
	expectEqual(r, crashed, where != "OnClose")
	r.AwaitLog("crash_test.go")
	spared.expectEcho("ping")
	expectEqual(r, len(s.reasons), 0)
}

func TestPanicInOnOpenIsFollowedByOnClose(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := serve(r, gnetcompat.Config{}, hooks{open: func(gnet.Conn) ([]byte, gnet.Action) { panic(io.ErrNoProgress) }})
		s.dial().expectLast("")
		s.expectReason(io.ErrNoProgress)
	})
}
