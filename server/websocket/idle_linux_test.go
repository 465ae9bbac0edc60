package websocket_test

import (
	"runtime"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

func onEpoll(t *testing.T, u setup, test func(*site)) {
	t.Helper()
	rig.Real(t, func(r *rig.Rig) {
		if r.Driver != string(reactor.Epoll) {
			r.Skip("only epoll promises this")
		}
		test(u.start(r))
	})
}

func TestIdleConnectionsOnEpollHoldNoGoroutine(t *testing.T) {
	for name, secure := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			onEpoll(t, setup{secure: secure}, func(s *site) {
				const connections, pooled = 40, 8
				before := runtime.NumGoroutine()
				for range connections {
					s.open().roundTrip("hello")
				}
				s.Eventually("the goroutines have ended", func() bool { return runtime.NumGoroutine() <= before+pooled })
			})
		})
	}
}
