package gnetcompat_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/panjf2000/gnet/v2"
	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/gnetcompat"
)

func expectMention(r *rig.Rig, err error, want string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		r.Fatalf("got the error %v, want one that mentions %q", err, want)
	}
}

func TestLifecycle(t *testing.T) {
	cases := map[string]struct {
		onBoot  gnet.Action
		address string
		want    string
		failure string
	}{
		"OnTick shuts down": {gnet.None, "127.0.0.1:0", "[boot tick tick tick shutdown]", "<nil>"},
		"OnBoot shuts down": {gnet.Shutdown, "127.0.0.1:0", "[boot]", "<nil>"},
		"the start fails":   {gnet.None, "127.0.0.1:99999", "[boot shutdown]", "99999"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(r *rig.Rig) {
				var calls []string
				adapter := gnetcompat.New(&hooks{
					boot:     func(gnet.Engine) gnet.Action { calls = append(calls, "boot"); return tc.onBoot },
					shutdown: func() { calls = append(calls, "shutdown") },
					tick: func() (time.Duration, gnet.Action) {
						if calls = append(calls, "tick"); len(calls) < 4 {
							return time.Hour, gnet.None
						}
						return 0, gnet.Shutdown
					},
				}, gnetcompat.Config{Ticker: true})
				srv := server.New(server.Config{Workers: 2, Driver: reactor.Driver(r.Driver)})
				srv.TCP(tc.address, adapter.Service())
				if result := fmt.Sprint(adapter.Run(r.Context(), srv)); !strings.Contains(result, tc.failure) {
					r.Fatalf("Run returned %s, want %s", result, tc.failure)
				}
				expectEqual(r, fmt.Sprint(calls), tc.want)
				expectMention(r, adapter.Run(r.Context(), srv), "only once")
			})
		})
	}
}

func TestAnyCallbackCanShutDown(t *testing.T) {
	cases := map[string]struct {
		hooks   hooks
		trigger func(gnet.Conn) error
	}{
		"OnOpen":  {hooks{open: func(gnet.Conn) ([]byte, gnet.Action) { return nil, gnet.Shutdown }}, func(gnet.Conn) error { return nil }},
		"OnClose": {hooks{close: func(gnet.Conn, error) gnet.Action { return gnet.Shutdown }}, gnet.Conn.Close},
		"Wake":    {hooks{traffic: func(gnet.Conn) gnet.Action { return gnet.Shutdown }}, func(c gnet.Conn) error { return c.Wake(nil) }},
		"Execute": {hooks{}, func(c gnet.Conn) error {
			return c.EventLoop().Execute(context.Background(), gnet.RunnableFunc(func(context.Context) error { return gneterrors.ErrEngineShutdown }))
		}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(r *rig.Rig) {
				s := serve(r, gnetcompat.Config{}, tc.hooks)
				c := s.dial()
				r.Must(tc.trigger(c.conn))
				r.Must(s.wait())
				s.expectReason(nil)
				expectIs(r, c.conn.Wake(nil), gneterrors.ErrEngineInShutdown)
			})
		})
	}
}

func TestStopFinishesAMessageBeforeOnShutdown(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		h, order := protocol, make(chan string, 2)
		h.close = func(gnet.Conn, error) gnet.Action { order <- "close"; return gnet.None }
		h.shutdown = func() { order <- "shutdown" }
		s, message := serve(r, gnetcompat.Config{}, h), frame("under way")
		c := s.greeted()
		c.send(message[:6])
		s.stop()
		synctest.Wait()
		c.send(message[6:])
		c.expectLast(message)
		r.Must(s.wait())
		expectEqual(r, <-order+" "+<-order, "close shutdown")
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	err := gnetcompat.New(nil, gnetcompat.Config{MaxInbound: -1, MaxQueued: -2}).Run(t.Context(), server.New(server.Config{}))
	for _, want := range []string{"handler is nil", "MaxInbound is -1", "MaxQueued is -2"} {
		expectMention(&rig.Rig{T: t}, err, want)
	}
}

func TestServiceWithoutRunSaysWhatIsMissing(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		h := hooks{}.recording()
		srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(r.Driver), Logger: r.Logger})
		ln := srv.TCP("127.0.0.1:0", gnetcompat.New(h, gnetcompat.Config{}).Service())
		r.Must(srv.Start(r.Context()))
		r.Cleanup(func() {
			r.Must(srv.Wait())
			expectEqual(r, len(h.opened)+len(h.reasons), 0)
		})
		client{Client: r.Dial(ln.Addr()), r: r}.expectLast("")
		r.AwaitLog("Adapter.Run")
	})
}
